"""PyTorch profiler traces written event by event. Times are microseconds."""

import json

import mstxan

MAIN, GLOO, HELPER = 1, 2, 3
PARTS = ["Compute(Us)", "Communication(Us)", "Input(Us)", "Idle(Us)", "Other(Us)"]
LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
_ORIGIN = 1_000_000


class Trace:
    def __init__(self, rank=0, **header):
        self.rank, self.header, self.events = rank, header, []

    def add(self, category, name, start, end, thread=MAIN, pid=9, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": thread}
        self.events.append(event | {"ts": _ORIGIN + start, "dur": end - start, "args": args})
        return self

    def step(self, number, start, end):
        return self.mark(f"ProfilerStep#{number}", start, end)

    def mark(self, name, start, end, thread=MAIN):
        return self.add("user_annotation", name, start, end, thread)

    def op(self, name, start, end):
        return self.add("cpu_op", name, start, end)

    def host_call(self, name, start, end):
        return self.add("cuda_runtime", name, start, end, correlation=len(self.events) + 1)

    def kernel(self, name, launched, start, end, stream=7, device=0, category="kernel"):
        """`launched` is None if the launch came before the capture."""
        link = len(self.events) + 1
        if launched is not None:
            self.add("cuda_runtime", "cudaLaunchKernel", launched, launched + 0.5, correlation=link)
        return self.add(category, name, start, end, stream, device, correlation=link, device=device)

    def all_reduce(self, launched, start, end, stream=20):
        return self.kernel("ncclKernel_AllReduce_RING_LL_Sum_float", launched, start, end, stream)

    def gloo(self, launched, start, end):
        self.op("c10d::allreduce_", launched, launched + 10)
        return self.mark("gloo:all_reduce", start, end, GLOO)

    def write(self, folder):
        job = {} if self.rank is None else {"distributedInfo": {"rank": self.rank}}
        trace = {
            "schemaVersion": 1,
            **job,
            **self.header,
            "traceEvents": self.events,
            "baseTimeNanoseconds": 0,
        }
        (folder / f"rank{self.rank}.pt.trace.json").write_text(json.dumps(trace))
        return folder

    def analyze(self, folder, **options):
        return mstxan.analyze(self.write(folder), jobs=1, **options)


def parts(analysis, row=0):
    """One row of the breakdown by its short column names, without the blank ones."""
    cells = analysis.breakdown.iloc[row].filter(like="(Us)").dropna()
    return {name.removesuffix("(Us)"): value for name, value in cells.items()}
