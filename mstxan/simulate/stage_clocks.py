"""The clocks of each rank in a pipeline stage: its Python thread, its queue thread and its streams."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mstxan.model.table import MISSING, Floats, Ints

HOST, QUEUE, DEVICE = range(3)
"""The layers of a stamp."""
START, END = range(2)
"""The stamps of an interval."""

OP_NS = 8_000
"""How long a framework op holds the Python thread."""
DEQUEUE_NS = 5_000
"""How long the queue thread spends on an op. For a marker, CANN reads the clock in the middle of it."""
TASK_GAP_NS = 900
"""Between two tasks of one stream."""
_LEAST_QUEUE_DELAY_NS = 15_000
_MOST_QUEUE_DELAY_NS = 30_000
_LAUNCH_NS = 8_000


class Form(IntEnum):
    RANGE = 0
    HOST_RANGE = 1
    PAIR = 2
    HOST_PAIR = 3
    COLLECTIVE = 4


@dataclass(frozen=True)
class SimulatedCall:
    """What one span is, on all ranks of a stage."""

    name: str
    step: int
    form: Form
    group: str = ""
    peer: int = MISSING
    """The stage that a send or receive talks to."""


class StageClocks:
    """Times are ns since the job began. A stamp is an array by layer and rank; an interval is two stamps."""

    def __init__(self, ranks: int, host_only: bool, random: np.random.Generator) -> None:
        self.host, self.queue, self.device = np.zeros((3, ranks), np.int64)
        self.side_stream: Ints = np.zeros(ranks, np.int64)
        """Runs the collectives that overlap computation."""
        self.step = 0
        self.open_spans: list[str] = []
        self.calls: list[SimulatedCall] = []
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
        self.device = start[DEVICE] + device.astype(np.int64)
        end = self._earliest()
        self.queue = end[QUEUE]
        self.device = end[DEVICE]
        self.busy.append(np.stack([start, end]))

    @contextmanager
    def span(self, name: str, *, pair: bool = False, host_only: bool = False) -> Iterator[None]:
        if host_only or self._host_only:
            stamp = self._host_stamp
            form = Form.HOST_PAIR if pair else Form.HOST_RANGE
        else:
            stamp = self._stream_stamp
            form = Form.PAIR if pair else Form.RANGE
        start = stamp()
        self.open_spans.append(name)
        yield
        self.open_spans.pop()
        if self._host_only:
            self.wait_for_device()
        self._record(SimulatedCall(name, self.step, form), start, stamp())

    @contextmanager
    def collective(self, name: str, group: str, peer: int = MISSING) -> Iterator[None]:
        """A collective that the compute stream waits for. The body holds the device."""
        start = self._launch_collective()
        yield
        self.hold_device(self.queue + _LAUNCH_NS)
        self._record_collective(
            SimulatedCall(name, self.step, Form.COLLECTIVE, group, peer), start, self.device
        )
        if self._host_only:
            self.wait_for_device()

    def overlap(self, name: str, group: str, finish: Callable[[Ints], Ints], *, visible: bool) -> None:
        """A collective on the side stream. `finish` gives its end from each rank's arrival."""
        start = self._launch_collective()
        start[DEVICE] = np.maximum(start[DEVICE], self.side_stream + TASK_GAP_NS)
        self.side_stream = finish(start[DEVICE])
        if visible:
            self._record_collective(
                SimulatedCall(name, self.step, Form.COLLECTIVE, group), start, self.side_stream
            )

    def _launch_collective(self) -> Ints:
        """One queued op launches both ends of a collective's range."""
        start = self._stream_stamp()
        self.queue = self.queue + DEQUEUE_NS
        return start

    def _record_collective(self, call: SimulatedCall, start: Ints, device_end: Ints) -> None:
        self._record(call, start, np.stack([self.host, start[QUEUE] + DEQUEUE_NS, device_end]))

    def _earliest(self) -> Ints:
        queue = np.maximum(self.queue, self.host + _LEAST_QUEUE_DELAY_NS)
        device = np.maximum(self.device, queue + _LAUNCH_NS)
        return np.stack([self.host, queue, device])

    def _stream_stamp(self) -> Ints:
        called = self.host
        delay = self._random.integers(_LEAST_QUEUE_DELAY_NS, _MOST_QUEUE_DELAY_NS, len(called))
        dequeued = np.maximum(self.queue + 1, called + delay)
        cann = dequeued + DEQUEUE_NS // 2
        self.host = called + OP_NS + 1
        self.queue = dequeued + DEQUEUE_NS + 1
        self.device = np.maximum(self.device + TASK_GAP_NS, cann + _LAUNCH_NS)
        return np.stack([called, cann, self.device])

    def _host_stamp(self) -> Ints:
        now = self.host + OP_NS // 2
        self.hold_host(OP_NS)
        return np.stack([now, now, np.full_like(now, MISSING)])

    def _record(self, call: SimulatedCall, start: Ints, end: Ints) -> None:
        self.calls.append(call)
        self.spans.append(np.stack([start, end]))
