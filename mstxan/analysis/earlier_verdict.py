"""An output folder's own verdict, in place of the rough one that its totals give."""

from __future__ import annotations

from dataclasses import replace

from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.text import Message


def with_earlier_verdict(run: Run, diagnosis: Diagnosis, asks_anew: bool) -> tuple[Run, Diagnosis]:
    """`asks_anew` is true if the options change what is judged, so that the saved verdict does not apply."""
    saved = run.saved_diagnosis
    if saved is None:
        return run, diagnosis
    if asks_anew:
        return replace(run, notes=[*run.notes, Message("saved.judged_anew")]), diagnosis
    notes = [Message("saved.kept")]
    if diagnosis.what_ifs:
        notes.append(Message("saved.rough_what_ifs"))
    kept = replace(
        diagnosis,
        verdict=saved.verdict,
        findings=saved.findings,
        bottlenecks=saved.bottlenecks,
        unjudged=[*saved.unjudged, *_unmatched_options(diagnosis)],
        slowdown=saved.slowdown,
        bubble_percent=saved.bubble_percent,
        replay_error_percent=saved.replay_error_percent,
        rough=saved.rough,
    )
    return replace(run, notes=[*run.notes, *notes]), kept


def _unmatched_options(diagnosis: Diagnosis) -> list[Message]:
    return [limit for limit in diagnosis.unjudged if limit.key == "findings.unjudged.unmatched"]
