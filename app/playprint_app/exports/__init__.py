"""Downloads of the data of plays and studies, as CSV, JSON or Psych-DS."""
