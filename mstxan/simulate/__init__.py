"""A model of a training job and writers for each format: the demo, tests and benchmarks."""

from mstxan.simulate.job import FAULT_KINDS, Fault, Job, Names
from mstxan.simulate.simulation import FORMATS, Simulation, simulate

__all__ = ["FAULT_KINDS", "FORMATS", "Fault", "Job", "Names", "Simulation", "simulate"]
