"""Accuracy on real multi-process jobs over gloo, in which sleeping stands for a device's work."""
