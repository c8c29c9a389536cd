"""What counts as a finding. A cause that needs a number of its own names it in its file."""

from __future__ import annotations

import math

from mstxan.analysis.student import MOST_FREEDOM, critical_value

FALSE_ALARM_RATE = 0.002
"""For each test of a healthy job, so that all tests together flag about one such job in a hundred."""
LEAST_COST = 0.01
"""Of the step. A cause that costs less is not worth anyone's time."""
HEALTHY_SPREAD = 0.04
"""Healthy cards differ steadily by up to this much."""
WIDE_SPREAD = 2 * HEALTHY_SPREAD
"""The same on weaker evidence: work that is partly estimated, or hosts that set the pace."""
PLAIN_EXCESS = math.log(1.25)
"""A part of the work, or a link, differs more than a whole card does. It must be a quarter slower."""
SIZEABLE_SHARE = 0.03
"""A marker with less of the work than this is mostly jitter, and is no evidence by itself."""
FEWEST_STEPS = 3
"""Fewer steps cannot show what is usual for a rank. So many hits make a habit rather than an incident."""
FEWEST_PEERS_FOR_ONE_STEP = 4
"""With one step, only the peers' scatter tells how large the noise is."""


def critical_score(tests: int, freedom: int = MOST_FREEDOM) -> float:
    """The t score that the largest of so many tests reaches by chance only at the false alarm rate."""
    return critical_value(2 * FALSE_ALARM_RATE / max(tests, 1), min(max(freedom, 1), MOST_FREEDOM))


def critical_correlation(freedom: int) -> float:
    """The same for one correlation over so many independent differences."""
    if math.lgamma(max(freedom, 0) + 2) < -math.log(FALSE_ALARM_RATE):
        # So few values can fall into the same order by chance.
        return 1.0
    score = critical_score(1, freedom - 1)
    return score / math.sqrt(freedom - 1 + score**2)
