"""Finding training logs and merging them into one account of the run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mstxan.errors import MstxanError, Problem
from mstxan.model.training import Training
from mstxan.read.text_file import open_text
from mstxan.read.training.history import History
from mstxan.read.training.monitor_log import MonitorLog, read_monitor_log
from mstxan.read.training.trainer_log import read_llama_factory_log, read_trainer_state
from mstxan.text import Message, names_text

_LOG_NAME = re.compile(
    r"(monitor_(log|predictions)_rank\d+\.jsonl|trainer_state\.json|trainer_log\.jsonl)(\.gz)?"
)
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_SIGNS = {
    "predictions": re.compile(r'"kind"\s*:\s*"predictions"'),
    "monitor": re.compile(r'"kind"\s*:\s*"(start|step|evaluation)"'),
    "llama_factory": re.compile(r'"current_steps"'),
    "state": re.compile(r'"(log_history|global_step|best_metric)"'),
    "csv": re.compile(r"step\W?_?id.*real\W?_?tokens|real\W?_?tokens.*step\W?_?id", re.IGNORECASE),
}
_HEAD_CHARACTERS = 1 << 16


def is_log(name: str) -> bool:
    return _LOG_NAME.fullmatch(name) is not None


def read_training(
    paths: Sequence[Path], *, predictions: bool = False
) -> tuple[Training | None, list[Problem]]:
    """Read logs, and folders that hold them. Prediction text is read only if asked for."""
    reader = _Reader()
    files = reader.files_by_kind(paths)
    history = reader.per_rank(files["monitor"])
    whole_job = reader.whole_job(files["state"], files["llama_factory"])
    if not history and files["csv"]:
        from mstxan.read.training.saved_csv import read_training_csv

        history = reader.read(files["csv"][0], read_training_csv)
    if history.steps:
        # The Trainer's own logs only add the steps from before the monitor was attached.
        whole_job.rewind(min(history.steps)[0] - 1)
    monitored = {(step, dataset) for step, _, dataset in history.evaluations}
    whole_job.evaluations = {k: row for k, row in whole_job.evaluations.items() if k[::2] not in monitored}
    whole_job.update(history)
    if predictions:
        beside = (path.parent.glob("monitor_predictions_rank*.jsonl") for path in files["monitor"])
        for path in sorted({*files["predictions"], *(path for found in beside for path in found)}):
            with reader.noting(path) as messages:
                samples = read_monitor_log(path, messages).history.predictions
                whole_job.predictions.update({k: rows for k, rows in samples.items() if k[::2] in monitored})
    return whole_job.as_training() if whole_job else None, reader.problems


class _Reader:
    def __init__(self) -> None:
        self.problems: list[Problem] = []

    @contextmanager
    def noting(self, path: Path) -> Iterator[list[Message]]:
        """Turn whatever goes wrong with one file into problems."""
        messages: list[Message] = []
        try:
            yield messages
        except MstxanError as error:
            messages.append(error.message)
        self.problems += [Problem(message, str(path)) for message in messages]

    def read(self, path: Path, read: Callable[[Path, list[Message]], History]) -> History:
        with self.noting(path) as messages:
            return read(path, messages)
        return History()

    def files_by_kind(self, paths: Sequence[Path]) -> dict[str, list[Path]]:
        found: dict[str, Path] = {}
        for path in map(Path, paths):
            with self.noting(path):
                for file in _logs_under(path) if path.is_dir() else [path]:
                    found.setdefault(os.path.realpath(file), file)
        files: dict[str, list[Path]] = {kind: [] for kind in _SIGNS}
        for file in sorted(found.values()):
            with self.noting(file):
                files[_kind(file)].append(file)
        return files

    def per_rank(self, paths: list[Path]) -> History:
        logs: list[tuple[MonitorLog, Path]] = []
        for path in paths:
            with self.noting(path) as messages:
                logs.append((read_monitor_log(path, messages), path))
        logs.sort(key=lambda pair: pair[0].started)
        ranks: dict[int, History] = {}
        for log, path in logs:
            history = ranks.setdefault(log.rank, History())
            if history.steps and log.history.steps and log.resumed_from == 0:
                self.problems.append(Problem(Message("training.run_replaced"), str(path), log.rank))
            if log.history.steps:
                history.rewind(log.resumed_from)
            history.update(log.history)
        merged = History()
        for rank in sorted(ranks, reverse=True):
            newest = logs[-1][0]
            if newest.world_size is not None and rank >= newest.world_size:
                ranks[rank].rewind(newest.resumed_from)  # Left by an earlier run on more ranks.
            merged.update(ranks[rank])
        return merged

    def whole_job(self, states: list[Path], llama_factory_logs: list[Path]) -> History:
        """The longest run among output folders, each told by its fullest state and LLaMA-Factory's log."""
        runs: dict[Path, History] = {}
        checkpoints = {path: match for path in states if (match := _CHECKPOINT.fullmatch(path.parent.name))}
        # A checkpoint's history holds that of all earlier ones, so the latest readable one is enough.
        for path in sorted(checkpoints, key=lambda path: -int(checkpoints[path][1])):
            if not runs.get(path.parent.parent):
                runs[path.parent.parent] = self.read(path, read_trainer_state)
        for path in states:
            if path not in checkpoints:
                rivals = (self.read(path, read_trainer_state), runs.get(path.parent, History()))
                runs[path.parent] = max(rivals, key=lambda history: history.last_step)
        for path in llama_factory_logs:
            timed = self.read(path, read_llama_factory_log)
            run = runs.setdefault(path.parent, History())
            # Only the state has the evaluations' accuracy, and only the log has times.
            timed.evaluations.update(run.evaluations)
            run.update(timed)
        folders = sorted((folder for folder in runs if runs[folder]), key=lambda f: -runs[f].last_step)
        if len(folders) > 1:
            others = names_text((folder.name for folder in folders[1:]), most=5)
            message = Message("training.several_runs", used=folders[0].name, others=others)
            self.problems.append(Problem(message, str(folders[0])))
        return runs[folders[0]] if folders else History()


def _logs_under(folder: Path) -> list[Path]:
    logs = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names if is_log(name)]
    if not logs and not (folder / "training.csv").is_file():
        raise MstxanError(Message("training.none_in_folder", folder=folder))
    return logs or [folder / "training.csv"]


def _kind(path: Path) -> str:
    """Told by content, since users rename the files that they pass."""
    with open_text(path, []) as file:
        head = file.read(_HEAD_CHARACTERS)
    signs = [(match.start(), kind) for kind, sign in _SIGNS.items() if (match := sign.search(head))]
    if not signs:
        raise MstxanError(Message("training.unknown" if head.strip() else "training.empty", file=path.name))
    return min(signs)[1]
