"""The output of `mstxan packing`."""
