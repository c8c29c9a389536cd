"""A model of a training job, and writers for each capture format."""
