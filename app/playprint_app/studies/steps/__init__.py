"""The step interface and the general-purpose step kinds."""
