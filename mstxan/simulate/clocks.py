"""The three clocks of each rank in a pipeline stage: its Python thread, its queue thread and its stream."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mstxan.model.table import MISSING, Floats, Ints

OP_NS = 8_000
"""How long a framework op holds the Python thread."""
DEQUEUE_NS = 5_000
"""How long the queue thread spends on a marker. CANN reads the clock in the middle of it."""
_QUEUE_DELAY_NS = (15_000, 30_000)
_LAUNCH_NS = 8_000
_TASK_GAP_NS = 900


class Form(IntEnum):
    RANGE = 0
    HOST_RANGE = 1
    PAIR = 2
    HOST_PAIR = 3
    COLLECTIVE = 4


@dataclass(frozen=True)
class Call:
    """What one span is, on all ranks of a stage."""

    name: str
    step: int
    form: Form
    group: str = ""
    peer: int = MISSING
    """The stage that a send or receive talks to."""


class Clocks:
    """Times are ns since the job began. A stamp is an array by layer and rank; an interval is two stamps."""

    def __init__(self, ranks: int, host_only: bool, random: np.random.Generator) -> None:
        self.host, self.queue, self.device = np.zeros((3, ranks), np.int64)
        self.step = 0
        self.calls: list[Call] = []
        self.spans: list[Ints] = []
        self.busy: list[Ints] = []
        """The intervals in which ordinary operators run."""
        self._host_only = host_only
        self._random = random

    def hold_host(self, duration: Floats | int) -> None:
        self.host = self.host + np.asarray(duration, np.int64)

    def wait_for_device(self) -> None:
        self.host = np.maximum(self.host, self.device + _LAUNCH_NS)

    def hold_device(self, until: Ints) -> None:
        self.device = np.maximum(self.device, until)

    def compute(self, host: Floats, device: Floats) -> None:
        """Many small operators: the device starts on the first launch and cannot end before the last."""
        start = self._earliest()
        self.hold_host(host)
        self.device = start[2] + device.astype(np.int64)
        end = self._earliest()
        _, self.queue, self.device = end
        self.busy.append(np.stack([start, end]))

    @contextmanager
    def span(self, name: str, *, pair: bool = False, host_only: bool = False) -> Iterator[None]:
        host_only |= self._host_only
        stamp = self._host_stamp if host_only else self._stream_stamp
        start = stamp()
        yield
        if self._host_only:
            self.wait_for_device()
        form = ((Form.RANGE, Form.HOST_RANGE), (Form.PAIR, Form.HOST_PAIR))[pair][host_only]
        self._record(Call(name, self.step, form), start, stamp())

    @contextmanager
    def collective(self, name: str, group: str, peer: int = MISSING) -> Iterator[None]:
        """One queued op launches both ends of the range; the body holds the device."""
        start = self._stream_stamp()
        self.queue = self.queue + DEQUEUE_NS
        yield
        self.hold_device(self.queue + _LAUNCH_NS)
        end = np.stack([self.host, start[1] + DEQUEUE_NS, self.device])
        self._record(Call(name, self.step, Form.COLLECTIVE, group, peer), start, end)
        if self._host_only:
            self.wait_for_device()

    def _earliest(self) -> Ints:
        queue = np.maximum(self.queue, self.host + _QUEUE_DELAY_NS[0])
        return np.stack([self.host, queue, np.maximum(self.device, queue + _LAUNCH_NS)])

    def _stream_stamp(self) -> Ints:
        called = self.host
        taken = np.maximum(self.queue + 1, called + self._random.integers(*_QUEUE_DELAY_NS, len(called)))
        self.host, self.queue = called + OP_NS + 1, taken + DEQUEUE_NS + 1
        cann = taken + DEQUEUE_NS // 2
        self.device = np.maximum(self.device + _TASK_GAP_NS, cann + _LAUNCH_NS)
        return np.stack([called, cann, self.device])

    def _host_stamp(self) -> Ints:
        now = self.host + OP_NS // 2
        self.hold_host(OP_NS)
        return np.stack([now, now, np.full_like(now, MISSING)])

    def _record(self, call: Call, start: Ints, end: Ints) -> None:
        self.calls.append(call)
        self.spans.append(np.stack([start, end]))
