"""A tensor-parallel server's traces, shaped like vLLM's with its own all-reduce. Times are in µs."""

import json
import random

LAYERS = 6
TRANSFER = 20
ALL_REDUCE = "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*, int)"


def vllm(phase, size):
    if phase == "prefill":
        return f"execute_context_1({size})_generation_0(0)"
    return f"execute_context_0(0)_generation_{size}({size})"


def sglang(phase, size):
    return f"step[EXTEND bs=1 toks={size}]" if phase == "prefill" else f"step[DECODE bs={size}]"


def serve(
    folder, ranks=4, slow=None, name=vllm, steps=40, seed=0, late=None, more=lambda step, start, end: []
):
    """Every fifth iteration is a prefill, and decode batches grow. Returns each phase's step times.

    The kernels of rank `slow` take 40% longer. The capture of rank `late` lacks the first two iterations.
    """
    noise = random.Random(seed)
    events = [[] for _ in range(ranks)]
    times = {"prefill": [], "decode": []}
    now = 1000.0
    for step in range(steps):
        phase = "decode" if step % 5 else "prefill"
        size = noise.randint(200, 4000) if phase == "prefill" else 2 * step + noise.randint(1, 30)
        work = 2 * size if phase == "prefill" else 200 + 10 * size
        start, device, own = now, now + 30, [[] for _ in range(ranks)]
        for layer in range(LAYERS):
            link, launch = 2 * (step * LAYERS + layer) + 1, start + 10 + 8 * layer
            took = [work * (1.4 if rank == slow else 1) * noise.uniform(0.99, 1.01) for rank in range(ranks)]
            end = device + max(took) + 1 + TRANSFER
            for rank in range(ranks):
                arrival = device + took[rank] + 1
                own[rank] += _kernel(rank, "gemm", link, launch, device, took[rank])
                own[rank] += _kernel(rank, ALL_REDUCE, link + 1, launch + 4, arrival, end - arrival)
            device = end + 1
        for rank in range(ranks):
            spans = [(name(phase, size), start, device), *more(step, start, device)]
            own[rank] += [
                _on_host(rank, "user_annotation", text, at, until - at) for text, at, until in spans
            ]
            events[rank] += own[rank] if rank != late or step >= 2 else []
        times[phase].append(device - start)
        now = device + noise.choice([50, 50, 50, 30_000])

    folder.mkdir(parents=True, exist_ok=True)
    for rank in range(ranks):
        about = {"backend": "nccl", "rank": rank, "world_size": ranks}
        trace = {"schemaVersion": 1, "baseTimeNanoseconds": 10**18, "distributedInfo": about}
        (folder / f"rank{rank}.pt.trace.json").write_text(json.dumps(trace | {"traceEvents": events[rank]}))
    return times


def _on_host(rank, category, name, start, duration):
    place = {"pid": 900 + rank, "tid": 900 + rank, "ts": round(start, 3), "dur": round(duration, 3)}
    return {"ph": "X", "cat": category, "name": name, **place}


def _kernel(rank, name, link, launch, start, duration):
    args = {"args": {"correlation": link}}
    kernel = _on_host(rank, "kernel", name, start, duration) | {"pid": rank, "tid": 7}
    return [_on_host(rank, "cuda_runtime", "cudaLaunchKernel", launch, 3) | args, kernel | args]
