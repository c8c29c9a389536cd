"""Running a job again on paper, with some of its durations changed."""
