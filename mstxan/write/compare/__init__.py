"""The output of `mstxan compare`."""
