"""Join codes and the projector view, for running a study in a room."""
