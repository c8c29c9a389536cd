"""Whether two samples of steps differ: intervals, verdicts and the gate."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mstxan.analysis.student import MOST_FREEDOM, critical_value, two_sided_tail
from mstxan.model.comparison import UNTESTED, Change, Gate, percent_text
from mstxan.model.table import Floats, Mask
from mstxan.text import Message

FEWEST_STEPS = 3
_ALPHA = 0.05
_LEAST_VARIANCE = 1e-24
"""Steps that are all equal still give a test."""
_LARGEST_LOG = 50
"""Keeps the bound of a hopeless interval finite."""


class Contrast:
    """Welch's t test on the logarithm of the ratio of two means."""

    def __init__(self, base: Floats, new: Floats) -> None:
        self.counts = len(base), len(new)
        self.means = [float(sample.mean()) if len(sample) else math.nan for sample in (base, new)]
        self.enough_steps = min(self.counts) >= FEWEST_STEPS
        self._log_ratio, self._error, self._freedom = math.nan, math.nan, 1

        # A ratio needs both means above zero, unless both are zero and so equal.
        has_ratio = min(self.means) > 0 or not any(self.means)
        if self.enough_steps and has_ratio:
            base_variance, new_variance = _relative_variance(base), _relative_variance(new)
            variance = base_variance + new_variance
            self._log_ratio = math.log(self.means[1] / self.means[0]) if self.means[0] else 0.0
            self._error = math.sqrt(variance)
            freedom = variance**2 / (base_variance**2 / (len(base) - 1) + new_variance**2 / (len(new) - 1))
            self._freedom = min(int(freedom + 1e-9), MOST_FREEDOM)

    @property
    def p_value(self) -> float:
        if math.isnan(self._log_ratio):
            return math.nan
        return two_sided_tail(self._log_ratio / self._error, self._freedom)

    def bounds(self, tail: float = _ALPHA) -> tuple[float, float]:
        """The change in percent lies between these, but for a chance of `tail`."""
        margin = critical_value(tail, self._freedom) * self._error
        return _as_percent(self._log_ratio - margin), _as_percent(self._log_ratio + margin)


def judge(contrasts: Sequence[Contrast], min_effect: float, *, more_is_faster: bool = False) -> list[Change]:
    """Verdicts on a family of tests, with a 5% chance of any false `slower` or `faster` among them."""
    significant = _holm(np.array([contrast.p_value for contrast in contrasts]))
    changes = []
    for contrast, is_significant in zip(contrasts, significant, strict=True):
        base, new = contrast.means
        low, high = contrast.bounds()
        if not contrast.enough_steps:
            verdict = UNTESTED
        elif is_significant and abs(new - base) >= base * min_effect / 100:
            verdict = "faster" if (new > base) == more_is_faster else "slower"
        elif -min_effect < low and high < min_effect:
            verdict = "same"
        else:
            verdict = "inconclusive"
        changes.append(Change(base, new, *contrast.counts, low, high, verdict))
    return changes


def decide_gate(step_time: Contrast, threshold: float, obstacle: Message | None) -> Gate:
    """Each way is a one-sided test at 5%. An `obstacle` is a reason why step times cannot be compared."""
    low, high = step_time.bounds(2 * _ALPHA)
    if obstacle or math.isnan(low):
        reason = obstacle or Message("compare.no_interval")
        return Gate(threshold, "unknown", Message("compare.gate.blocked", reason=reason))
    # Rounded, so that steps without noise which grew by exactly the threshold pass.
    if round(low, 6) > threshold:
        outcome = "fail"
    elif round(high, 6) <= threshold:
        outcome = "pass"
    else:
        outcome = "unknown"
    bounds = {"low": percent_text(low), "high": percent_text(high)}
    return Gate(threshold, outcome, Message(f"compare.gate.{outcome}", threshold=threshold, **bounds))


def _as_percent(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, _LARGEST_LOG))


def _relative_variance(sample: Floats) -> float:
    """The variance of the logarithm of the sample's mean."""
    mean = sample.mean()
    return max(float(sample.var(ddof=1) / len(sample) / mean**2) if mean else 0.0, _LEAST_VARIANCE)


def _holm(p_values: Floats) -> Mask:
    """Holm's step-down procedure. NaN stands for a test that was not made."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    passed = p_values[order] <= _ALPHA / np.arange(len(order), 0, -1)
    significant = np.zeros(len(p_values), bool)
    significant[order] = np.logical_and.accumulate(passed)
    return significant
