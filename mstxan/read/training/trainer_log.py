"""Logs of the whole job: the Trainer's `trainer_state.json` and LLaMA-Factory's `trainer_log.jsonl`."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mstxan.errors import MstxanError
from mstxan.model.training import WHOLE_JOB
from mstxan.read.text_file import json_lines, read_text
from mstxan.read.training.history import NAN, Evaluation, History, Step, logged_loss, number, whole_number
from mstxan.text import Message, numbers_text

_ELAPSED = re.compile(r"(?:(\d{1,9}) days?, )?(\d{1,9}):(\d\d):(\d\d(?:\.\d+)?)")
_EVALUATION_LOSS = re.compile(r"((?:eval|predict)(?:_.+)?)_loss")
_Entry = tuple[int, dict[str, Any]]


def read_trainer_state(path: Path, problems: list[Message]) -> History:
    try:
        state = json.loads(read_text(path, problems))
    except (ValueError, RecursionError) as error:
        raise MstxanError(Message("training.bad_state", file=path.name, cause=error)) from error
    records = state.get("log_history") if isinstance(state, dict) else None
    if not isinstance(records, list):
        raise MstxanError(Message("training.unknown", file=path.name))
    numbered = (
        (place, record if isinstance(record, dict) else {}) for place, record in enumerate(records, 1)
    )
    return _history(_entries(numbered, "step", path, problems))


def read_llama_factory_log(path: Path, problems: list[Message]) -> History:
    return _history(_entries(json_lines(path, problems), "current_steps", path, problems))


def _entries(records: Iterable[_Entry], key: str, path: Path, problems: list[Message]) -> list[_Entry]:
    """Numbered records become records with their steps."""
    entries, unusable = [], []
    for place, record in records:
        if (step := whole_number(record.get(key))) is None:
            unusable.append(place)
        else:
            entries.append((step, record))
    if unusable:
        problems.append(Message("training.no_step", file=path.name, lines=numbers_text(unusable)))
    return entries


def _history(entries: list[_Entry]) -> History:
    history = History()
    trained = [step for step, record in entries if record.get("loss") is not None]
    # The clock and the token count start at step 0, unless the log begins with a resumed run.
    from_zero = trained[:1] == [1] or (len(trained) > 1 and trained[1] == 2 * trained[0])
    last_step, last_clock, last_tokens = (0, 0.0, 0.0) if from_zero else (0, NAN, NAN)
    latest_loss = -1
    for step, record in entries:
        clock = _clock(record)
        tokens = number(record.get("total_tokens", record.get("num_input_tokens_seen")))
        evaluations = _evaluations(record)
        if (loss := logged_loss(record.get("loss"))) is not None:
            if step <= latest_loss:
                history.rewind(step - 1)
            latest_loss = step
            history.steps[step, WHOLE_JOB] = Step(
                duration=_per_step(clock - last_clock, step - last_step) * 1e9,
                loss=loss,
                learning_rate=number(record.get("lr", record.get("learning_rate"))),
                padded_tokens=_per_step(tokens - last_tokens, step - last_step),
            )
        history.evaluations.update({(step, WHOLE_JOB, name): row for name, row in evaluations.items()})
        # Timing afresh after an evaluation keeps its time out of the next steps.
        if loss is not None or evaluations:
            last_step, last_clock, last_tokens = step, clock, tokens
    return history


def _evaluations(record: dict[str, Any]) -> dict[str, Evaluation]:
    matches = (_EVALUATION_LOSS.fullmatch(key) for key, value in record.items() if value is not None)
    names = [match[1] for match in matches if match]
    # Beside the dataset's loss, some trainers log its parts, such as `eval_sft_loss`.
    names = [name for name in names if f"{name}_runtime" in record] or names
    rows = {}
    for name in names:
        rate = number(record.get(f"{name}_mean_token_accuracy", record.get(f"{name}_accuracy")))
        rows[name] = Evaluation(number(record[f"{name}_loss"]), rate if rate <= 1 else NAN, 1)
    return rows


def _clock(record: dict[str, Any]) -> float:
    """Seconds since the run began."""
    if match := _ELAPSED.fullmatch(str(record.get("elapsed_time")).strip()):
        return math.fsum(
            float(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True)
        )
    return number(record.get("train_runtime"))


def _per_step(growth: float, steps: int) -> float:
    """A resumed run restarts its counters, and a clock in whole seconds may not have moved."""
    return growth / steps if growth > 0 and steps > 0 else NAN
