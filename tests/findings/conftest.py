import itertools

import pytest

from mstxan.simulate import simulate
from tests.findings.lockstep import analyzed, write_job


@pytest.fixture
def judge(tmp_path):
    """Write a lockstep job and analyse it. The summary also gets the job's true mean `step`, in ms."""
    numbers = itertools.count()

    def write_and_analyze(phases, options=None, **job):
        folder = tmp_path / f"job{next(numbers)}"
        step = write_job(folder, phases, **job)
        return analyzed(folder, **(options or {})) | {"step": step}

    return write_and_analyze


@pytest.fixture
def judge_simulated(tmp_path):
    """Simulate a job and analyse it. The summary also gets each fault's true cost, as `truth`."""
    numbers = itertools.count()

    def simulate_and_analyze(job, kernels=0, **options):
        folder = tmp_path / f"simulated{next(numbers)}"
        simulation = simulate(job)
        simulation.write(folder, fillers=kernels)
        truth = [simulation.cost_percent(fault) for fault in job.faults]
        return analyzed(folder, **options) | {"truth": truth, "simulation": simulation}

    return simulate_and_analyze
