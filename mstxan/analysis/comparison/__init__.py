"""What changed between two runs. Start at `difference`."""
