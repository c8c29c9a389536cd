"""The public functions, which join reading, analysis and writing."""
