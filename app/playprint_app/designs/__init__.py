"""The design library, and the jobs that search, score, train and report on designs."""
