"""The collectives of a Kineto trace: kernels that communicate, and the calls that gloo runs on the CPU."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from mstxan.model.events import Events, Transfers
from mstxan.model.intervals import first_known, innermost, pick
from mstxan.model.table import MISSING, Ints, Mask, Strings
from mstxan.read.host_side import converted, named, renamed
from mstxan.read.kernel_names import gpu_operator, is_gpu_communication
from mstxan.read.timeline.event_columns import Slices, match_rows
from mstxan.read.timeline.kineto_events import CallDetails

_HOST_BACKENDS = ("gloo:", "mpi:")
_FAMILIES = ("reduce", "gather", "scatter", "broadcast", "alltoall", "barrier", "send", "recv")
"""A call and its work have the same first of these in their names: gloo all-reduces to reduce-scatter."""
_BATCH_OF_ANY_KIND = re.compile(r"\w+:coalesced")
_QUEUEING_OPERATOR = re.compile(r"c10d::(?!monitored_barrier)")


@dataclass
class GpuWork(Slices):
    """Kernels and copies. Their `value` is the correlation id, `pid` the device and `tid` the stream."""

    is_copy: Ints
    thread: Ints
    """With `launched`, the runtime call that launched it."""
    launched: Ints


class KinetoCollectives:
    def __init__(self, strings: Strings, details: CallDetails, backend_calls: Slices, events: Slices) -> None:
        """`backend_calls` are named like `nccl:all_reduce`. `events` are the first of the recording's."""
        self._strings = strings
        self._details = details
        self._backend_calls = backend_calls
        self._events = match_rows([*backend_calls.place, backend_calls.name], [*events.place, events.name])

    def on_device(
        self, work: GpuWork, described_kernels: Slices, described_ops: Slices
    ) -> tuple[Mask, Transfers]:
        """Which of the work communicates, and its transfers."""
        own_details = np.full(len(work), MISSING)
        if len(described_kernels):
            own_details = pick(described_kernels.value, match_rows(work.place, described_kernels.place))
        communicates = named(self._strings, work.name, is_gpu_communication) | (own_details != MISSING)
        kernels, calls = work.take(communicates), self._backend_calls
        thread, launched = kernels.thread, kernels.launched

        call = innermost(calls.tid, calls.start, calls.end, thread, launched)
        operator = innermost(described_ops.tid, described_ops.start, described_ops.end, thread, launched)
        details = self._best_details(
            own_details[communicates], pick(described_ops.value, operator), pick(calls.value, call)
        )
        # The kernel's name comes last, as NCCL runs many operations as `SendRecv`.
        operation = first_known(pick(calls.name, call), details.operation)
        is_vague = (operation == MISSING) | named(self._strings, operation, _BATCH_OF_ANY_KIND.fullmatch)
        operation = np.where(is_vague, renamed(self._strings, kernels.name, gpu_operator), operation)
        return communicates, Transfers.of(
            **vars(replace(details, operation=operation)),
            event=pick(self._events, call),
            device=kernels.pid,
            start=kernels.start,
            end=kernels.end,
            thread=thread,
            called=launched,
            launch_thread=thread,
            launched=launched,
        )

    def on_host(self, operators: Events) -> Transfers:
        """gloo's annotations span the work itself, mostly on a worker thread of the call's group."""
        runs_on_host = named(self._strings, self._backend_calls.name, lambda n: n.startswith(_HOST_BACKENDS))
        rows = np.flatnonzero(runs_on_host)
        rows = rows[np.argsort(self._backend_calls.start[rows], kind="stable")]
        work = self._backend_calls.take(rows)
        calls = operators.take(named(self._strings, operators.name, _QUEUEING_OPERATOR.match))
        calls = calls.take(np.argsort(calls.start, kind="stable"))

        call = np.full(len(work), MISSING)
        work_family = converted(self._strings, work.name, _family)
        call_family = converted(self._strings, calls.name, _family)
        for family in np.unique(work_family):
            members, candidates = work_family == family, np.flatnonzero(call_family == family)
            call[members] = pick(
                candidates, _first_in_first_out(calls.start[candidates], work.start[members])
            )
        return Transfers.of(
            **vars(replace(self._best_details(work.value), operation=work.name)),
            event=self._events[rows],
            start=work.start,
            end=work.end,
            thread=pick(calls.thread, call),
            called=pick(calls.start, call),
            launch_thread=work.tid,
            launched=work.start,
        )

    def _best_details(self, *sources: Ints) -> CallDetails:
        """Each field from the first source that has it. A source gives a row of the details for each call."""
        fields = {
            name: first_known(*(pick(column, rows) for rows in sources))
            for name, column in vars(self._details).items()
        }
        return CallDetails(**fields)


def _family(name: str) -> int:
    letters = name.replace("_", "").lower()
    return next((number for number, word in enumerate(_FAMILIES) if word in letters), MISSING)


def _first_in_first_out(queued: Ints, begun: Ints) -> Ints:
    """For each piece of work, the call that queued it, or MISSING. Both kinds of moment are in order.

    Work never begins before its call. Pairing runs from whichever end keeps a lost record's harm local.
    """
    position = np.arange(len(begun))
    latest = np.searchsorted(queued, begun, "right") - 1
    slack = latest - position
    if len(queued) > len(begun):
        call = position + np.minimum.accumulate(slack[::-1])[::-1]
    else:
        call = position + np.minimum.accumulate(np.minimum(slack, 0))
    is_taken = np.append(False, call[1:] == call[:-1])[: len(call)]
    return np.where(is_taken | (call < 0), MISSING, call)
