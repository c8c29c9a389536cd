"""What comparing two runs of very many steps costs beside analysing them. Exits 1 if it costs more."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mstxan

STEPS = 40_000


def write_run(folder, seed):
    folder.mkdir()
    times = np.random.default_rng(seed).normal(1000, 10, STEPS)
    rows = pd.DataFrame({"Rank": 0, "StepId": np.arange(STEPS)})
    rows.assign(**{"Duration(Us)": times}).to_csv(folder / "steps.csv", index=False)
    marks = rows.assign(Name="forward", Calls=1, **{"CannDuration(Us)": 0.9 * times})
    marks.to_csv(folder / "mark_stats.csv", index=False)
    return folder


def main():
    with tempfile.TemporaryDirectory() as scratch:
        runs = [write_run(Path(scratch, str(seed)), seed) for seed in (0, 1)]
        started = time.process_time()
        analyses = [mstxan.analyze(run) for run in runs]
        analysed = time.process_time()
        mstxan.compare(*analyses).write(Path(scratch, "out"))
        ratio = (time.process_time() - analysed) / (analysed - started)
    print(f"Comparing two runs of {STEPS:,} steps takes {ratio:.2f} times as long as analysing them.")
    sys.exit(0 if ratio <= 1 else "The target was missed.")


if __name__ == "__main__":
    main()
