"""Single kernels, which leave the worker only for timeline.json."""

from __future__ import annotations

import numpy as np

from mstxan.breakdown.evidence import Evidence
from mstxan.breakdown.sums import texts_of, typed
from mstxan.breakdown.windows import step_of, step_windows
from mstxan.model.intervals import pick
from mstxan.model.selection import Numbers
from mstxan.spans.totals import Columns


def kernel_rows(evidence: Evidence, steps: Numbers | None) -> Columns:
    """One member's rows of `Run.kernels`, in those steps if any are given."""
    windows = step_windows(evidence)
    step = pick(windows.number, step_of(evidence.kernel_work, evidence.steps, windows))
    chosen = np.flatnonzero(steps.holds(step)) if steps else np.arange(len(step))
    kernels, strings = evidence.kernels.take(chosen), evidence.recording.strings
    columns = {
        "step": step[chosen],
        "operator": texts_of(strings, kernels.operator),
        "framework_operator": texts_of(strings, kernels.framework_operator),
        "is_copy": kernels.is_copy == 1,
        "stream": kernels.stream,
        "start": kernels.start,
        "end": kernels.end,
    }
    return typed("kernels", columns)
