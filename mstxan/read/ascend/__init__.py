"""What Ascend databases and timelines have in common."""
