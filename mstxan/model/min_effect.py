"""The default of `--min-effect`. Every command loads the options, so it stands apart from comparison."""

MIN_EFFECT = 3.0
"""The smallest change that counts, unless the user sets another."""
