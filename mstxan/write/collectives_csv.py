"""`collectives.csv`, as users get it."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mstxan.analysis.collectives import collective_table
from mstxan.model.collective_columns import HEADINGS, RATES, TIMES
from mstxan.model.run import Run


def collectives_sheet(run: Run) -> pd.DataFrame:
    table = collective_table(run)
    microseconds = {name: np.rint(table[name]) / 1000 for name in TIMES}
    rates = {name: table[name].round(3) for name in RATES}
    return table.assign(**microseconds, **rates).rename(columns=HEADINGS)
