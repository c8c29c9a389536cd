"""What a trend says, in the terminal, on its page and in trend.json alike."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mstxan.model.comparison import percent_text
from mstxan.model.trend import JobHistory, Suspect, TrendEvent, TrendHistory
from mstxan.text import Message, duration_text, names_text
from mstxan.write.compare.digest import setting_text, signed_duration

_FEWEST_FOR_NO_CHANGE = 5
"""Fewer runs measure their scatter too poorly to call them equal."""
_DEVIATIONS_TO_BE_FOUND = 5
"""A change of this many standard errors is found nine times in ten."""
_MOST_SETTINGS = 5
_MOST_RUNS = 6


def headline(history: TrendHistory) -> Message:
    job = lead_job(history)
    sentence = _job_headline(history, job)
    return Message("compare.side_note", side=job.roles, text=sentence) if job.roles else sentence


def lead_job(history: TrendHistory) -> JobHistory:
    """The one that changed most."""
    return max(history.jobs, key=lambda job: max((abs(change.percent) for change in job.changes), default=0))


def tone(history: TrendHistory) -> str:
    job = lead_job(history)
    if history.suspects or any(_overall_percent(each) >= history.min_effect for each in history.jobs):
        return "warning"
    if job.changes:
        return "good" if _overall_percent(job) <= -history.min_effect else "info"
    is_sure = _run_count(job) >= _FEWEST_FOR_NO_CHANGE and _hidden_percent(job) <= history.min_effect
    return "good" if is_sure and not job.events and not history.problems else "info"


def event_title(history: TrendHistory, job: JobHistory, event: TrendEvent) -> Message:
    title = Message(
        f"trend.event.{event.kind}",
        run=history.runs[event.run].name,
        last_run=history.runs[event.last_run].name,
        percent=percent_text(event.percent),
        before=duration_text(event.before),
        after=duration_text(event.after),
    )
    return Message("compare.side_note", side=job.roles, text=title) if job.roles else title


def event_details(event: TrendEvent) -> Iterator[Message]:
    if not event.confirmed:
        yield Message("trend.unconfirmed")
    if event.part and event.part != "other":
        yield Message("trend.with_part", part=Message(f"compare.part.{event.part}"))
    for name, change in event.markers.items():
        yield Message(
            "trend.with_marker", name=name or Message("compare.rest"), change=signed_duration(change)
        )
    for finding in event.findings:
        status = Message(f"compare.status.{finding.status}")
        yield Message("compare.side_note", side=status, text=finding.finding.title)
    for setting in event.settings[:_MOST_SETTINGS]:
        values = {"base": setting_text(setting.base), "new": setting_text(setting.new)}
        yield Message("trend.with_setting", key=setting.key, **values)
    if len(event.settings) > _MOST_SETTINGS:
        yield Message("trend.more_settings", count=len(event.settings) - _MOST_SETTINGS)
    if not event.all_settings_compared:
        yield Message("trend.settings_uncompared")


def suspect_line(history: TrendHistory, suspect: Suspect) -> Message:
    if suspect.device is not None:
        key = "card"
    elif suspect.rank is not None:
        key = "rank_on_host" if suspect.host else "rank"
    else:
        key = "host"
    return Message(
        "trend.suspect",
        place=Message(f"trend.place.{key}", host=suspect.host, device=suspect.device, rank=suspect.rank),
        count=len(suspect.named_in),
        used=suspect.used_in,
        kinds=names_text(suspect.kinds),
        runs=names_text((history.runs[run].name for run in suspect.named_in), _MOST_RUNS),
    )


def _job_headline(history: TrendHistory, job: JobHistory) -> Message:
    values = {"measure": Message(f"trend.measure.{job.measure}"), "runs": _run_count(job)}
    if job.changes:
        largest = max(job.changes, key=lambda change: abs(change.percent))
        text = Message(
            f"trend.change.{largest.kind}",
            percent=percent_text(largest.percent),
            run=history.runs[largest.run].name,
            last_run=history.runs[largest.last_run].name,
        )
        if len(job.changes) == 1:
            return Message("trend.headline.one", change=text, **values)
        overall = percent_text(_overall_percent(job))
        return Message(
            "trend.headline.several", count=len(job.changes), overall=overall, change=text, **values
        )

    if _run_count(job) < _FEWEST_FOR_NO_CHANGE:
        return Message("trend.headline.few", fewest=_FEWEST_FOR_NO_CHANGE, **values)
    hidden = max(_hidden_percent(job), history.min_effect)
    key = "trend.headline.outliers" if job.events else "trend.headline.none"
    return Message(key, scatter=job.scatter_percent, hidden=hidden, count=len(job.events), **values)


def _run_count(job: JobHistory) -> int:
    return int((job.figures["time"] > 0).sum())


def _overall_percent(job: JobHistory) -> float:
    """From the first level to the last; 0 if nothing changed."""
    levels = job.figures["level"].dropna()
    return float(100 * (levels.iloc[-1] / levels.iloc[0] - 1)) if job.changes else 0.0


def _hidden_percent(job: JobHistory) -> float:
    """The size below which a change half-way through the runs could go unseen."""
    standard_error = 2 * job.scatter_percent / math.sqrt(_run_count(job))
    return _DEVIATIONS_TO_BE_FOUND * standard_error
