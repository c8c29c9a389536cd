"""diagnosis.json: the verdict, for a later analysis of this folder."""

from __future__ import annotations

import json
from pathlib import Path

import msgspec

from mstxan.model.diagnosis import Diagnosis
from mstxan.model.run import Run
from mstxan.model.saved_diagnosis import FORMAT, SavedDiagnosis, checksums, to_json
from mstxan.write.json_file import write_json


def write_diagnosis(path: Path, run: Run, diagnosis: Diagnosis) -> None:
    saved = SavedDiagnosis(
        format=FORMAT,
        checksums=checksums(run),
        verdict=diagnosis.verdict,
        findings=diagnosis.findings,
        bottlenecks=diagnosis.bottlenecks,
        unjudged=diagnosis.unjudged,
        slowdown=diagnosis.slowdown,
        bubble_percent=diagnosis.bubble_percent,
        replay_error_percent=diagnosis.replay_error_percent,
        rough=diagnosis.rough,
    )
    text = json.dumps(msgspec.to_builtins(saved, enc_hook=to_json))
    # JSON has no NaN, so what is unknown becomes null.
    write_json(path, json.loads(text, parse_constant=lambda _: None))
