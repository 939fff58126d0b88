"""A study's population analysis as a job, and the page that shows its results."""
