"""Following a job over many runs."""
