"""Finding captures, and one reader per format."""
