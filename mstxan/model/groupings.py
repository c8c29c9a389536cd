"""The values of `--grouping`: what several captures with one rank number are."""

GROUPINGS = ("auto", "windows", "replicas", "roles", "runs")
