"""Check `mstxan mstx_sum` against msprof-analyze, apart from the differences in docs/msprof-analyze.md.

    python benchmarks/vendor_parity.py OURS VENDORS [PAIR ...]

OURS and VENDORS are the two tools' output folders, of any export type. Each PAIR is the X of marks X_start
and X_stop that the vendor ignores.
"""

import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd

TABLES = {
    "mark_stats.csv": "MSTXMarkStats",
    "all_fwk_stats.csv": "MSTXAllFrameworkStats",
    "all_cann_stats.csv": "MSTXAllCannStats",
    "all_device_stats.csv": "MSTXAllDeviceStats",
}
# The vendor holds device timestamps as float64, whose steps are this long at today's epoch.
DEVICE_ROUNDING_NS = 256


def differences(ours, vendors, pairs=()):
    """What differs between two output folders without being a listed difference; empty if nothing does."""
    own_pair = re.compile(rf"({'|'.join(map(re.escape, pairs))})(_\d+)?")
    found, tied = [], _tied(read_table(Path(vendors), "mark_stats.csv"))
    for file in TABLES:
        mine, theirs = read_table(Path(ours), file), read_table(Path(vendors), file)
        if list(mine) != list(theirs):
            found.append(f"{file}: columns {list(mine)}, where the vendor has {list(theirs)}")
            continue
        mine = mine[mine["Name"].isin(theirs["Name"]) | ~mine["Name"].str.fullmatch(own_pair)]
        if "MinRank" in mine:
            mine, theirs = (_without_tied_ranks(table, tied) for table in (mine, theirs))
        found += [f"{file}: {text}" for text in _compare(file, mine, theirs)]
    return found


def read_table(out, file):
    """One of the four tables in ns, from the CSVs if there are any, else from the database."""
    for folder in (out, out / "cluster_analysis_output" / "MstxSum"):
        if (folder / file).is_file():
            table = pd.read_csv(folder / file, keep_default_na=False, na_values=[""], dtype={"Name": str})
            table[[name for name in table if name.endswith("(Ms)")]] *= 1e6
            return table.rename(columns=lambda name: name.replace("(Ms)", "Ns"))
    path = (out / "cluster_analysis_output" / "cluster_analysis.db").resolve(strict=True)
    with closing(sqlite3.connect(path)) as database:
        table = pd.read_sql(f"SELECT * FROM {TABLES[file]}", database)
    return table.drop(columns="index", errors="ignore")


def _tied(spans):
    """For MinRank and MaxRank, the names and steps in which several ranks share that CANN time."""
    times = spans.set_index(["Name", "StepId"])["CannDurationNs"]
    tied = {}
    for column, extreme in (("MinRank", "min"), ("MaxRank", "max")):
        holders = times.index[times == times.groupby(level=[0, 1]).transform(extreme)]
        tied[column] = holders[holders.duplicated()]
    return tied


def _without_tied_ranks(table, tied):
    keys = pd.MultiIndex.from_frame(table[["Name", "StepId"]])
    return table.assign(**{column: table[column].mask(keys.isin(rows)) for column, rows in tied.items()})


def _compare(file, mine, theirs):
    keys = [name for name in ("Name", "Rank", "StepId") if name in mine]
    mine, theirs = (table.set_index(keys).astype(float).sort_index() for table in (mine, theirs))
    if not mine.index.equals(theirs.index):
        missing, extra = theirs.index.difference(mine.index), mine.index.difference(theirs.index)
        return [f"{len(mine)} rows for {len(theirs)}; missing {list(missing[:3])}, extra {list(extra[:3])}"]
    checks = {"mark_stats.csv": _span_checks, "all_cann_stats.csv": _cann_checks}
    checks["all_device_stats.csv"] = _device_checks
    found = []
    # The vendor's Framework times are all 0, so that table has only its rows to compare.
    for column, value, tolerance, rows in checks[file](mine, theirs) if file in checks else ():
        close = (value - theirs[column]).abs() <= tolerance + 1e-9 * value.abs()
        wrong = ~(close | (value.isna() & theirs[column].isna())) & rows
        if wrong.any():
            key = value.index[wrong][0]
            found.append(f"{column} in {wrong.sum()} rows: {key} has {value[key]}, not {theirs[column][key]}")
    return found


def _span_checks(mine, theirs):
    """Each check is a column, our values, how far they may be off, and the rows to which it applies."""
    yield "CannDurationNs", mine["CannDurationNs"], 1e-3, True
    yield "DeviceDurationNs", mine["DeviceDurationNs"], DEVICE_ROUNDING_NS, theirs["DeviceDurationNs"] != 0
    # Our totals also hold the pairs that the vendor ignores, so shares are compared among its rows alone.
    shares = mine["CannDurationRatio(%)"]
    yield "CannDurationRatio(%)", 100 * shares / shares.groupby("Rank").transform("sum"), 1e-9, True


def _cann_checks(mine, theirs):
    for column in mine:
        if column in ("MinRank", "MaxRank"):
            yield column, mine[column], 0, theirs["MaxNs"] != 0
        else:
            yield column, mine[column], 1e-3 if column.endswith("Ns") else 1e-9, theirs["SumNs"] != 0


def _device_checks(mine, theirs):
    measured = theirs["MinNs"] > 0
    yield "Count", mine["Count"], 0, theirs["MinNs"] != 0
    for column in ("MeanNs", "MinNs", "Q1Ns", "MedianNs", "Q3Ns", "MaxNs"):
        yield column, mine[column], DEVICE_ROUNDING_NS, measured
    yield "StdNs", mine["StdNs"], 2 * DEVICE_ROUNDING_NS, measured
    yield "SumNs", mine["SumNs"], DEVICE_ROUNDING_NS * theirs["Count"].to_numpy(), measured


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    unlisted = differences(sys.argv[1], sys.argv[2], sys.argv[3:])
    print("\n".join(unlisted) or "No unlisted differences.")
    sys.exit(bool(unlisted))
