"""The geometry of boards in SVG user units, with y increasing downward."""
