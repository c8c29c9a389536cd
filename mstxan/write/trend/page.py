"""trend.html: the data behind it."""

from __future__ import annotations

from pathlib import Path

from mstxan.model.trend import JobHistory, TrendHistory
from mstxan.write.compare.page import problem_rows
from mstxan.write.page_shell import write_page
from mstxan.write.trend import wording


def write_trend_page(path: Path, history: TrendHistory, lang: str) -> None:
    lead = wording.lead_job(history)
    jobs = sorted(history.jobs, key=lambda job: job is not lead)
    data = {
        "headline": wording.headline(history),
        "tone": wording.tone(history),
        "runs": [
            {
                "name": run.name,
                "path": run.path,
                "readable": run.readable,
                "findings": [finding.title for finding in run.findings],
            }
            for run in history.runs
        ],
        "jobs": [_job(history, job) for job in jobs],
        "suspects": [wording.suspect_line(history, suspect) for suspect in history.suspects],
        "notes": history.notes,
        "problems": problem_rows(history.problems),
    }
    write_page(path, "trend", data, lang, simulated=history.simulated, topics=["compare"])


def _job(history: TrendHistory, job: JobHistory) -> dict[str, object]:
    """Each list of figures has an entry for every run."""
    every_run = range(len(history.runs))
    figures, markers = job.figures.reindex(every_run), job.markers.reindex(every_run)
    return {
        "roles": job.roles,
        "measure": job.measure,
        "figures": {column: figures[column].tolist() for column in figures.columns},
        "markers": [{"name": name, "times": markers[name].tolist()} for name in markers.columns],
        "events": [
            {
                "kind": event.kind,
                "run": event.run,
                "lastRun": event.last_run,
                "percent": event.percent,
                "title": wording.event_title(history, job, event),
                "details": list(wording.event_details(event)),
            }
            for event in job.events
        ],
    }
