"""A tiny model, loader and optimizer that take as long as a schedule says."""

import time
from contextlib import nullcontext

import torch
import torch.distributed as dist

import mstxan
from benchmarks.real_jobs.schedule import BACKWARD, FORWARD

WIDTH = 256
LAYER_BYTES = 4 * WIDTH * WIDTH


class Worker:
    """One rank's view of the schedule, and its place in it."""

    def __init__(self, setup, schedule, rank):
        self.setup = setup
        self.schedule = schedule
        self.rank = rank
        self.step = 0
        self.overslept = [0.0] * schedule.fetch.shape[1]

    def sleep(self, seconds):
        due = time.perf_counter() + seconds
        time.sleep(seconds)
        self.overslept[self.step] += time.perf_counter() - due

    def now(self, seconds):
        return seconds[self.rank, self.step]

    def span(self, name):
        return mstxan.span(name) if self.setup.marked else nullcontext()

    def work(self, tensor, seconds, backward_span=nullcontext):
        """Sleep now, and again when the gradient comes back through `tensor`."""

        def sleep_forward():
            self.sleep(seconds[FORWARD])

        def sleep_backward(gradient=None):
            with backward_span():
                self.sleep(seconds[BACKWARD])

        if self.setup.sleeps_in_operator:
            return Work.apply(tensor, sleep_forward, sleep_backward)
        sleep_forward()
        if tensor.requires_grad:
            tensor.register_hook(sleep_backward)
        return tensor


class Work(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, sleep_forward, sleep_backward):
        context.sleep_backward = sleep_backward
        sleep_forward()
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        context.sleep_backward()
        return gradient, None, None


class AllToAll(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        received = torch.empty_like(tensor)
        dist.all_to_all_single(received, tensor.contiguous())
        return received

    @staticmethod
    def backward(context, gradient):
        return AllToAll.forward(context, gradient)


class Layer(torch.nn.Module):
    def __init__(self, worker, number):
        super().__init__()
        self.linear = torch.nn.Linear(WIDTH, WIDTH, bias=False)
        self._worker = worker
        self._number = number
        self._calls = 0

    def forward(self, tensor):
        worker = self._worker
        schedule = worker.schedule
        place = (self._calls % worker.setup.microbatches, self._number)
        self._calls += 1
        if pause := worker.now(schedule.pause)[place][FORWARD]:
            worker.sleep(pause)
        tensor = worker.work(self.linear(tensor), worker.now(schedule.dense)[place])
        if worker.setup.framework != "experts":
            return tensor
        tensor = AllToAll.apply(tensor)
        # Without markers, the framework's own annotation names the experts, and only in the forward pass.
        with worker.span("experts") if worker.setup.marked else torch.profiler.record_function("experts"):
            tensor = worker.work(tensor, worker.now(schedule.experts)[place], lambda: worker.span("experts"))
        return AllToAll.apply(tensor)


class Batches(torch.utils.data.Dataset):
    def __init__(self, worker, rows):
        self._worker = worker
        self._seconds = worker.schedule.fetch[worker.rank]
        self._batch = torch.ones(rows, WIDTH)

    def __len__(self):
        return len(self._seconds)

    def __getitem__(self, step):
        self._worker.sleep(self._seconds[step])
        return self._batch


class SleepingOptimizer(torch.optim.Optimizer):
    def __init__(self, parameters, worker):
        super().__init__(parameters, {})
        self._worker = worker

    def step(self):
        self._worker.sleep(self._worker.now(self._worker.schedule.optimizer))
