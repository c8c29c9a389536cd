"""One rank's training loop, under DDP, FSDP2 or a pipeline, and under either profiler."""

import time

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.nn.parallel import DistributedDataParallel

import mstxan
from benchmarks.real_jobs import network, priority
from benchmarks.real_jobs.cases import WARM_UP_STEPS
from benchmarks.real_jobs.model import LAYER_BYTES, WIDTH, Batches, Layer, SleepingOptimizer, Worker
from benchmarks.real_jobs.schedule import Schedule

_MICROBATCH_ROWS = 128
"""Makes what stages send long enough for several TCP segments, so that pacing can slow it."""


def train(case, rank, folder):
    """Run the job, leave this rank's trace in `folder`, and return two rows of seconds.

    They hold each recorded step's time, and by how much its sleeps overran.
    """
    setup = case.setup
    worker = Worker(setup, Schedule(case), rank)
    model = torch.nn.Sequential(*(Layer(worker, number) for number in range(setup.layers)))
    if setup.framework == "pipeline":
        run_passes = _pipeline_passes(worker, model, case.plants)
        rows = _MICROBATCH_ROWS * setup.microbatches
    else:
        run_passes = _data_parallel_passes(worker, model)
        rows = 2 * setup.ranks
    optimizer = SleepingOptimizer(model.parameters(), worker)
    batches = iter(torch.utils.data.DataLoader(Batches(worker, rows), batch_size=None))
    step_seconds = []
    with _profiler(setup, folder) as profiler:
        for step in range(WARM_UP_STEPS + setup.steps):
            worker.step = step
            start = time.perf_counter()
            _run_step(worker, batches, run_passes, optimizer)
            step_seconds.append(time.perf_counter() - start)
            if step == WARM_UP_STEPS + setup.steps - 1:
                priority.give_way()
            profiler.step()
    return step_seconds[WARM_UP_STEPS:], worker.overslept[WARM_UP_STEPS:]


def _run_step(worker, batches, run_passes, optimizer):
    with worker.span("dataloader"):
        batch = next(batches)
    run_passes(batch)
    with worker.span("optimizer"):
        optimizer.step()
        optimizer.zero_grad()
    if worker.setup.reduces_loss:
        dist.all_reduce(torch.zeros(1))
    if stall := worker.now(worker.schedule.checkpoint):
        with worker.span("checkpoint"):
            worker.sleep(stall)


def _profiler(setup, folder):
    if setup.marked:
        return mstxan.profile(folder, skip_first=WARM_UP_STEPS, active=setup.steps)
    schedule = torch.profiler.schedule(wait=WARM_UP_STEPS - 2, warmup=2, active=setup.steps, repeat=1)
    save = torch.profiler.tensorboard_trace_handler(str(folder))
    return torch.profiler.profile(schedule=schedule, on_trace_ready=save)


def _data_parallel_passes(worker, model):
    if worker.setup.framework == "fsdp":
        mesh = init_device_mesh("cpu", (worker.setup.ranks,))
        for module in (*model, model):
            fully_shard(module, mesh=mesh)
    else:
        # A bucket for each layer, so that its all-reduce overlaps the backward pass of the layers before it.
        model = DistributedDataParallel(model, bucket_cap_mb=LAYER_BYTES / 2**20)

    def run_passes(batch):
        with worker.span("forward"):
            loss = model(batch).sum()
        with worker.span("backward"):
            loss.backward()

    return run_passes


def _pipeline_passes(worker, model, plants):
    setup = worker.setup
    number = worker.rank // setup.replicas
    pipeline, replicas = _pipeline_groups(setup, plants)
    example = torch.ones(_MICROBATCH_ROWS, WIDTH)
    stage = PipelineStage(
        model,
        number,
        setup.stages,
        torch.device("cpu"),
        input_args=example.clone().requires_grad_(number > 0),
        output_args=example.clone().requires_grad_(),
        group=pipeline,
    )
    if setup.marked:
        stage.forward_one_chunk = mstxan.span("forward")(stage.forward_one_chunk)
        stage.backward_one_chunk = mstxan.span("backward")(stage.backward_one_chunk)
    schedule = Schedule1F1B(stage, setup.microbatches, loss_fn=lambda output, target: output.sum())

    def run_passes(batch):
        inputs = [batch] if stage.is_first else []
        schedule.step(*inputs, target=batch if stage.is_last else None)
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad, group=replicas)

    return run_passes


def _pipeline_groups(setup, plants):
    """This rank's pipeline and its stage's replicas, with any slow connections among them throttled."""
    stages = [list(setup.stage_ranks(stage)) for stage in range(setup.stages)]
    pipelines = [list(ranks) for ranks in zip(*stages, strict=True)]
    before = network.own_sockets()
    pipeline, _ = dist.new_subgroups_by_enumeration(pipelines, group_desc="mesh_pp")
    replicas, _ = dist.new_subgroups_by_enumeration(stages, group_desc="mesh_dp")
    sockets = network.own_sockets() - before
    # The bytes that a connection carries one way in a step. They are to take `size` of a step's work.
    traffic = {
        "slow_link": 4 * WIDTH * _MICROBATCH_ROWS * setup.microbatches,
        "slow_group": LAYER_BYTES * setup.layers,
    }
    for plant in plants:
        if plant.name in traffic:
            network.throttle(sockets, plant.ranks, traffic[plant.name] / (plant.size * setup.work))
    return pipeline, replicas
