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
"""Each kind of log, and text that gives it away. The sign that comes first in a file decides."""
_HEAD_CHARACTERS = 1 << 16


def is_log(name: str) -> bool:
    return _LOG_NAME.fullmatch(name) is not None


def read_training(
    paths: Sequence[Path], *, predictions: bool = False
) -> tuple[Training | None, list[Problem]]:
    """Read logs, and folders that hold them. Prediction text is read only if asked for."""
    reader = _LogReader()
    files = reader.files_by_kind(paths)
    monitored = reader.per_rank(files["monitor"])
    history = reader.whole_job(files["state"], files["llama_factory"])
    if not monitored and files["csv"]:
        # Imported here because it loads pyarrow, which the other logs do not need.
        from mstxan.read.training.saved_csv import read_training_csv

        monitored = reader.read(files["csv"][0], read_training_csv)

    # The Trainer's own logs add only what the monitor lacks: the steps from before it was attached, and
    # other evaluations.
    if monitored.steps:
        first_monitored_step = min(step for step, _ in monitored.steps)
        history.rewind(first_monitored_step - 1)
    evaluated = {(step, dataset) for step, _, dataset in monitored.evaluations}
    history.evaluations = {
        (step, rank, dataset): row
        for (step, rank, dataset), row in history.evaluations.items()
        if (step, dataset) not in evaluated
    }
    history.update(monitored)

    if predictions:
        for path in _prediction_files(files):
            samples = reader.read(path, _read_monitor_history).predictions
            for (step, rank, dataset), rows in samples.items():
                # The others belong to evaluations that a restart has replaced.
                if (step, dataset) in evaluated:
                    history.predictions[step, rank, dataset] = rows
    training = history.as_training() if history else None
    return training, reader.problems


def _prediction_files(files: dict[str, list[Path]]) -> list[Path]:
    """Those that were given, and those beside a monitor's log."""
    paths = set(files["predictions"])
    for log in files["monitor"]:
        paths.update(log.parent.glob("monitor_predictions_rank*.jsonl"))
    return sorted(paths)


def _read_monitor_history(path: Path, problems: list[Message]) -> History:
    return read_monitor_log(path, problems).history


class _LogReader:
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
        by_real_path: dict[str, Path] = {}
        for path in map(Path, paths):
            with self.noting(path):
                found = _logs_under(path) if path.is_dir() else [path]
                for file in found:
                    by_real_path.setdefault(os.path.realpath(file), file)
        files: dict[str, list[Path]] = {kind: [] for kind in _SIGNS}
        for file in sorted(by_real_path.values()):
            with self.noting(file):
                files[_kind(file)].append(file)
        return files

    def per_rank(self, paths: list[Path]) -> History:
        """The monitor's logs as one history, in which a later run replaces the steps that it repeats."""
        logs: dict[Path, MonitorLog] = {}
        for path in paths:
            with self.noting(path) as messages:
                logs[path] = read_monitor_log(path, messages)
        if not logs:
            return History()

        oldest_first = sorted(logs, key=lambda path: logs[path].started)
        by_rank: dict[int, History] = {}
        for path in oldest_first:
            log = logs[path]
            history = by_rank.setdefault(log.rank, History())
            if log.history.steps:
                if history.steps and log.resumed_from == 0:
                    self.problems.append(Problem(Message("training.run_replaced"), str(path), log.rank))
                history.rewind(log.resumed_from)
            history.update(log.history)

        newest = logs[oldest_first[-1]]
        merged = History()
        # The lowest rank comes last, so that its arguments stand for the job's.
        for rank in sorted(by_rank, reverse=True):
            is_left_from_larger_run = newest.world_size is not None and rank >= newest.world_size
            if is_left_from_larger_run:
                by_rank[rank].rewind(newest.resumed_from)
            merged.update(by_rank[rank])
        return merged

    def whole_job(self, states: list[Path], llama_factory_logs: list[Path]) -> History:
        """The longest run among output folders, each told by its fullest state and LLaMA-Factory's log."""
        runs = self._fullest_states(states)
        for path in llama_factory_logs:
            timed = self.read(path, read_llama_factory_log)
            run = runs.setdefault(path.parent, History())
            # Only the state has the evaluations' accuracy, and only the log has times.
            timed.evaluations.update(run.evaluations)
            run.update(timed)

        folders = [folder for folder, run in runs.items() if run]
        if not folders:
            return History()
        longest, *others = sorted(folders, key=lambda folder: runs[folder].last_step, reverse=True)
        if others:
            other_names = names_text((folder.name for folder in others), most=5)
            message = Message("training.several_runs", used=longest.name, others=other_names)
            self.problems.append(Problem(message, str(longest)))
        return runs[longest]

    def _fullest_states(self, states: list[Path]) -> dict[Path, History]:
        """For each output folder, its own `trainer_state.json` or a checkpoint's, whichever goes further."""
        checkpoint_steps = {}
        for path in states:
            if match := _CHECKPOINT.fullmatch(path.parent.name):
                checkpoint_steps[path] = int(match[1])

        runs: dict[Path, History] = {}
        # A checkpoint's history holds that of all earlier ones, so the latest readable one is enough.
        for path in sorted(checkpoint_steps, key=checkpoint_steps.__getitem__, reverse=True):
            output_folder = path.parent.parent
            if not runs.get(output_folder):
                runs[output_folder] = self.read(path, read_trainer_state)
        for path in states:
            if path not in checkpoint_steps:
                final = self.read(path, read_trainer_state)
                from_checkpoint = runs.get(path.parent, History())
                runs[path.parent] = final if final.last_step >= from_checkpoint.last_step else from_checkpoint
        return runs


def _logs_under(folder: Path) -> list[Path]:
    """The logs at any depth; failing those, the `training.csv` of an output folder."""
    logs = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names if is_log(name)]
    if logs:
        return logs
    saved = folder / "training.csv"
    if not saved.is_file():
        raise MstxanError(Message("training.none_in_folder", folder=folder))
    return [saved]


def _kind(path: Path) -> str:
    """Told by content, since users rename the files that they pass."""
    with open_text(path, []) as file:
        head = file.read(_HEAD_CHARACTERS)
    found = [(match.start(), kind) for kind, sign in _SIGNS.items() if (match := sign.search(head))]
    if not found:
        key = "training.unknown" if head.strip() else "training.empty"
        raise MstxanError(Message(key, file=path.name))
    _, kind = min(found)
    return kind
