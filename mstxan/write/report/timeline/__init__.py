"""The data of the report's timeline view. See docs/timeline.md."""
