"""Keeps ranks that share a few cores from disturbing each other, as real ranks with their own would not."""

import os

_GIVE_WAY = 10
"""Added to a process's niceness."""


def take_priority():
    """Under either policy, a thread that wakes does not preempt another of the job.

    By default gloo's polling thread preempts the very thread whose lock it then spins on, which adds
    milliseconds to calls at random. The real-time policy also keeps other programs out, but needs root.
    """
    try:
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))
    except PermissionError:
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def give_way():
    """Saving a trace must not take the CPU from ranks that are still in their last step."""
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    os.nice(_GIVE_WAY)
