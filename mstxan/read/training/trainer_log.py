"""Logs of the whole job: the Trainer's `trainer_state.json` and LLaMA-Factory's `trainer_log.jsonl`."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from mstxan.errors import MstxanError
from mstxan.model.training import WHOLE_JOB
from mstxan.read.text_file import json_lines, read_text
from mstxan.read.training.history import (
    NAN,
    History,
    LoggedEvaluation,
    LoggedStep,
    logged_loss,
    number,
    step_or_rank,
)
from mstxan.text import Message, numbers_text

_ELAPSED = re.compile(r"(?:(\d{1,9}) days?, )?(\d{1,9}):(\d\d):(\d\d(?:\.\d+)?)")
_EVALUATION_LOSS = re.compile(r"((?:eval|predict)(?:_.+)?)_loss")
_SECONDS_IN_ELAPSED_PARTS = (86_400, 3_600, 60, 1)
_Record = dict[str, Any]


class _Counters(NamedTuple):
    """How far the run had come when a record was logged."""

    step: int
    seconds: float
    tokens: float


def read_trainer_state(path: Path, problems: list[Message]) -> History:
    try:
        state = json.loads(read_text(path, problems))
    except (ValueError, RecursionError) as error:
        raise MstxanError(Message("training.bad_state", file=path.name, cause=error)) from error
    records = state.get("log_history") if isinstance(state, dict) else None
    if not isinstance(records, list):
        raise MstxanError(Message("training.unknown", file=path.name))
    objects = (record if isinstance(record, dict) else {} for record in records)
    return _history(_with_steps(enumerate(objects, 1), "step", path, problems))


def read_llama_factory_log(path: Path, problems: list[Message]) -> History:
    return _history(_with_steps(json_lines(path, problems), "current_steps", path, problems))


def _with_steps(
    numbered: Iterable[tuple[int, _Record]], step_key: str, path: Path, problems: list[Message]
) -> list[tuple[int, _Record]]:
    """Each record with its step in place of its line. Those that have no step make a problem."""
    records, bad_lines = [], []
    for line, record in numbered:
        step = step_or_rank(record.get(step_key))
        if step is None:
            bad_lines.append(line)
        else:
            records.append((step, record))
    if bad_lines:
        problems.append(Message("training.no_step", file=path.name, lines=numbers_text(bad_lines)))
    return records


def _history(records: list[tuple[int, _Record]]) -> History:
    history = History()
    previous = _first_counters(records)
    last_trained_step = -1
    for step, record in records:
        tokens = number(record.get("total_tokens", record.get("num_input_tokens_seen")))
        counters = _Counters(step, _seconds_since_start(record), tokens)

        loss = logged_loss(record.get("loss"))
        if loss is not None:
            if step <= last_trained_step:
                history.rewind(step - 1)  # The run was resumed from an earlier checkpoint.
            last_trained_step = step
            steps_between = step - previous.step
            history.steps[step, WHOLE_JOB] = LoggedStep(
                duration=_per_step(counters.seconds - previous.seconds, steps_between) * 1e9,
                loss=loss,
                learning_rate=number(record.get("lr", record.get("learning_rate"))),
                padded_tokens=_per_step(counters.tokens - previous.tokens, steps_between),
            )

        evaluations = _evaluations(record)
        for dataset, evaluation in evaluations.items():
            history.evaluations[step, WHOLE_JOB, dataset] = evaluation
        # Timing afresh after an evaluation keeps its time out of the next steps.
        if loss is not None or evaluations:
            previous = counters
    return history


def _first_counters(records: list[tuple[int, _Record]]) -> _Counters:
    """The clock and the token count are 0 at step 0, unless the log begins with a resumed run."""
    trained = [step for step, record in records if record.get("loss") is not None]
    begins_at_step_one = trained[:1] == [1]
    # A run that logs every N steps from the start has its first records at N and 2N.
    begins_after_one_interval = len(trained) > 1 and trained[1] == 2 * trained[0]
    if begins_at_step_one or begins_after_one_interval:
        return _Counters(step=0, seconds=0.0, tokens=0.0)
    return _Counters(step=0, seconds=NAN, tokens=NAN)


def _evaluations(record: _Record) -> dict[str, LoggedEvaluation]:
    """By the prefix of the record's keys, such as `eval` or `eval_math`."""
    matches = (_EVALUATION_LOSS.fullmatch(key) for key, value in record.items() if value is not None)
    prefixes = [match[1] for match in matches if match]
    # Beside the dataset's loss, some trainers log its parts, such as `eval_sft_loss`. Those have no runtime.
    datasets = [prefix for prefix in prefixes if f"{prefix}_runtime" in record] or prefixes
    evaluations = {}
    for dataset in datasets:
        accuracy = number(record.get(f"{dataset}_mean_token_accuracy", record.get(f"{dataset}_accuracy")))
        evaluations[dataset] = LoggedEvaluation(
            loss=number(record[f"{dataset}_loss"]),
            matched=accuracy if accuracy <= 1 else NAN,
            valid=1,
        )
    return evaluations


def _seconds_since_start(record: _Record) -> float:
    match = _ELAPSED.fullmatch(str(record.get("elapsed_time")).strip())
    if not match:
        return number(record.get("train_runtime"))
    parts = zip(match.groups(default="0"), _SECONDS_IN_ELAPSED_PARTS, strict=True)
    return math.fsum(float(count) * seconds for count, seconds in parts)


def _per_step(growth: float, steps: int) -> float:
    """A resumed run restarts its counters, and a clock in whole seconds may not have moved."""
    return growth / steps if growth > 0 and steps > 0 else NAN
