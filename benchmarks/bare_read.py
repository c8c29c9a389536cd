"""The floor for speed.py: read the markers' rows as columns and aggregate them with pandas, nothing more.

It does not link Framework rows to markers, and has no nesting, steps, findings, files or report.
"""

import sys
from multiprocessing import Pool
from pathlib import Path

import adbc_driver_sqlite.dbapi
import pandas as pd

QUERIES = (
    "SELECT message, startNs, endNs, connectionId FROM MSTX_EVENTS",
    "SELECT startNs, endNs, connectionId FROM TASK WHERE connectionId > 4000000000",
    "SELECT name, CAST(startNs AS INTEGER), CAST(endNs AS INTEGER), globalTid, ifnull(connectionId, -1)"
    " FROM PYTORCH_API WHERE name IN (SELECT id FROM STRING_IDS WHERE value GLOB '*mstx_*')",
)


def totals(file):
    with (
        adbc_driver_sqlite.dbapi.connect(f"{file.as_uri()}?immutable=1") as database,
        database.cursor() as cursor,
    ):
        tables = []
        for query in QUERIES:
            cursor.execute(query)
            tables.append(cursor.fetch_df())
    spans = tables[0].merge(tables[1], "left", "connectionId", suffixes=("", "Device"))
    durations = {
        "cann": spans["endNs"] - spans["startNs"],
        "device": spans["endNsDevice"] - spans["startNsDevice"],
    }
    return pd.DataFrame(durations).groupby(spans["message"]).sum()


if __name__ == "__main__":
    with Pool() as pool:
        ranks = pool.map(totals, sorted(Path(sys.argv[1]).resolve().rglob("ascend_pytorch_profiler*.db")))
    print(pd.concat(ranks).groupby("message").agg(["mean", "std", "min", "median", "max", "sum"]))
