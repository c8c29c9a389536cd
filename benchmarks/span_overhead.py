"""What a span costs while no profiler runs, against an empty context manager and `record_function`.

    python benchmarks/span_overhead.py

On an Ascend host this measures the MSTX path. It fails if a span costs over half of a `record_function`.
"""

import sys
import time
import timeit
from contextlib import nullcontext

import torch

from mstxan import span

CALLS = 20_000
ROUNDS = 9
MOST_OF_RECORD_FUNCTION = 0.5


def block_in(context):
    def run():
        with context("forward"):
            pass

    return run


@span("forward")
def decorated():
    pass


def main():
    cases = {
        "with nullcontext()": block_in(nullcontext),
        "with span()": block_in(span),
        "@span()": decorated,
        "with record_function()": block_in(torch.profiler.record_function),
    }
    # Taking turns and keeping each one's best round cancels most of a busy machine's noise.
    best = dict.fromkeys(cases, float("inf"))
    for _ in range(ROUNDS):
        for name, case in cases.items():
            best[name] = min(best[name], timeit.timeit(case, number=CALLS, timer=time.process_time) / CALLS)
    for name, seconds in best.items():
        print(f"{name:24}{seconds * 1e6:6.2f} µs")
    ratio = max(best["with span()"], best["@span()"]) / best["with record_function()"]
    print(f"span / record_function: {ratio:.2f} (at most {MOST_OF_RECORD_FUNCTION})")
    return ratio > MOST_OF_RECORD_FUNCTION


if __name__ == "__main__":
    sys.exit(main())
