"""Statistics, findings and comparison: pure functions on tables."""
