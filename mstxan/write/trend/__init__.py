"""The output of `mstxan trend`."""
