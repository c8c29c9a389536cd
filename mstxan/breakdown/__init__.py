"""Where each instant of a step goes: one partition of time, and the tables that are sums over it."""
