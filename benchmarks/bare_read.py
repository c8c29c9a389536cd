"""The floor for speed.py: read the needed rows as columns and aggregate them with pandas, nothing more.

    python benchmarks/bare_read.py markers|kernels DIR

It links nothing to its launch, and has no nesting, steps, breakdown, findings, files or report.
"""

import sys
from multiprocessing import Pool
from pathlib import Path

import adbc_driver_sqlite.dbapi
import pandas as pd

FRAMEWORK_ROWS = (
    "SELECT name, CAST(startNs AS INTEGER), CAST(endNs AS INTEGER), globalTid, ifnull(connectionId, -1)"
    " FROM PYTORCH_API"
)
MARKER_QUERIES = (
    "SELECT message, startNs, endNs, connectionId FROM MSTX_EVENTS",
    "SELECT startNs, endNs, connectionId FROM TASK WHERE connectionId > 4000000000",
    f"{FRAMEWORK_ROWS} WHERE name IN (SELECT id FROM STRING_IDS WHERE value GLOB '*mstx_*')",
)
KERNEL_QUERIES = (
    "SELECT startNs, endNs, connectionId, globalTaskId, taskType, streamId FROM TASK",
    "SELECT globalTaskId, name, opType FROM COMPUTE_TASK_INFO",
    "SELECT startNs, endNs, opName, connectionId, groupName, count, opId FROM COMMUNICATION_OP",
    "SELECT opId, globalTaskId, taskType, planeId, dstRank, size FROM COMMUNICATION_TASK_INFO",
    "SELECT startNs, endNs, connectionId, globalTid, name FROM CANN_API",
    "SELECT id, connectionId FROM CONNECTION_IDS",
    f"{FRAMEWORK_ROWS} WHERE type IS NOT 50003",  # Those are Python's stack frames.
)


def read(file, queries):
    address = f"{file.as_uri()}?immutable=1"
    with adbc_driver_sqlite.dbapi.connect(address) as database, database.cursor() as cursor:
        tables = []
        for query in queries:
            cursor.execute(query)
            tables.append(cursor.fetch_df())
    return tables


def marker_totals(file):
    markers, stamps, _ = read(file, MARKER_QUERIES)
    spans = markers.merge(stamps, "left", "connectionId", suffixes=("", "Device"))
    durations = {
        "cann": spans["endNs"] - spans["startNs"],
        "device": spans["endNsDevice"] - spans["startNsDevice"],
    }
    return pd.DataFrame(durations).groupby(spans["message"]).sum()


def kernel_totals(file):
    tasks, descriptions, *_ = read(file, KERNEL_QUERIES)
    kernels = tasks.merge(descriptions, on="globalTaskId")
    return (kernels["endNs"] - kernels["startNs"]).groupby(kernels["opType"]).sum()


def main():
    what, folder = sys.argv[1:]
    files = sorted(Path(folder).resolve().rglob("ascend_pytorch_profiler*.db"))
    with Pool() as pool:
        ranks = pool.map({"markers": marker_totals, "kernels": kernel_totals}[what], files)
    print(pd.concat(ranks).groupby(level=0).agg(["mean", "std", "min", "median", "max", "sum"]))


if __name__ == "__main__":
    main()
