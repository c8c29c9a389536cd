"""A model of a training job and writers for each format: the demo, tests and benchmarks."""

from mstxan.model.fault_kinds import FAULT_KINDS
from mstxan.simulate.job import Fault, Job, Names
from mstxan.simulate.simulation import FORMATS, Simulation, simulate

__all__ = ["FAULT_KINDS", "FORMATS", "Fault", "Job", "Names", "Simulation", "simulate"]
