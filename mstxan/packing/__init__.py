"""What padding costs and what packing would save."""
