"""Reading many captures in parallel and merging them into one run."""
