"""One module per output file."""
