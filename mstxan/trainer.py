"""The callback that profiles and logs a Hugging Face `Trainer`."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mstxan.record.notice import Guard, warn, with_remedy
from mstxan.record.profile_options import Level, checked_count, checked_level, checked_ranks
from mstxan.record.profiler import profile
from mstxan.text import Message

try:
    from transformers import TrainerCallback

    from mstxan.record.evaluation import PredictionWatch
    from mstxan.record.journal import Journal
    from mstxan.record.patches import Patches
    from mstxan.record.training_run import TrainingRun
except ModuleNotFoundError as error:
    _missing = Message("record.no_trainer", module=error.name)
    raise ModuleNotFoundError(with_remedy(_missing), name=error.name) from error

__all__ = ["MonitorCallback"]


class MonitorCallback(TrainerCallback):  # type: ignore[misc]
    """Profile a few optimizer steps, and log every step and evaluation, into `dir` for `mstxan analyze`.

    Pass it as `Trainer(..., callbacks=[MonitorCallback(dir)])`. After `skip_first` steps of this run, `ranks`
    (by default all) profile `active` steps. All ranks log, writing every `log_interval` steps.
    On Ascend, `level="kernels"` adds kernels and the peers of collectives to the default's markers.
    The log masks training arguments that are not known to be harmless, unless `show_secrets` is set.
    """

    def __init__(
        self,
        dir: str | os.PathLike[str],
        *,
        skip_first: int = 10,
        active: int = 5,
        log_interval: int = 10,
        ranks: Iterable[int] | None = None,
        level: Level = "markers",
        show_secrets: bool = False,
    ) -> None:
        self._folder = Path(dir).expanduser().absolute()
        self._skip_first = checked_count("skip_first", skip_first)
        self._active = checked_count("active", active)
        self._log_interval = checked_count("log_interval", log_interval, least=1)
        self._ranks = checked_ranks(ranks)
        self._level = checked_level(level)
        self._show_secrets = show_secrets

        self._guard = Guard("record.monitor_failed")
        self._trainer: Any = None
        self._patches = Patches()
        self._watch: PredictionWatch | None = None
        self._run: TrainingRun | None = None

    def on_init_end(self, *event: Any, **details: Any) -> None:
        self._attach()

    def on_train_begin(self, args: Any, state: Any, control: Any, **details: Any) -> None:
        self._end_run()
        self._attach()
        if self._trainer is None:
            warn(Message("record.trainer_not_found"))
            return
        with self._guard():
            capture = profile(
                self._folder,
                skip_first=self._skip_first,
                active=self._active,
                ranks=self._ranks,
                first_step=state.global_step + 1,
                level=self._level,
            )
            journal = Journal(self._folder, args.process_index)
            self._run = TrainingRun(self._trainer, journal, capture, self._log_interval)
            self._run.open(show_secrets=self._show_secrets)

    def on_step_begin(self, *event: Any, **details: Any) -> None:
        if self._run:
            self._run.begin_step()

    def on_pre_optimizer_step(self, *event: Any, **details: Any) -> None:
        if self._run:
            self._run.begin_optimizer()

    def on_optimizer_step(self, *event: Any, **details: Any) -> None:
        if self._run:
            self._run.end_optimizer()

    def on_step_end(self, args: Any, state: Any, control: Any, **details: Any) -> None:
        if self._run:
            self._run.end_step(control)

    def on_train_end(self, *event: Any, **details: Any) -> None:
        self._end_run()

    def on_prediction_step(self, *event: Any, **details: Any) -> None:
        self._attach()

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **details: Any) -> None:
        if self._watch:
            self._watch.finish(state.global_step, metrics or {})

    on_predict = on_evaluate

    def _attach(self) -> None:
        """Find the Trainer and wrap its methods. Which event comes first depends on how we were added."""
        with self._guard():
            trainer = _calling_trainer(self)
            if trainer is None or trainer is self._trainer:
                return
            self._patches.undo()
            self._patches = Patches()
            self._trainer = trainer
            self._watch = PredictionWatch(trainer, Journal(self._folder, trainer.args.process_index))
            self._patches.wrap(trainer, "evaluation_loop", self._around_evaluation)
            self._patches.wrap(trainer, "prediction_step", self._watch.around_step)
            self._patches.wrap(trainer, "train", self._around_training)

    def _around_evaluation(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._watch and self in self._trainer.callback_handler.callbacks:
            self._watch.reset()  # The evaluation before may have ended in an exception.
        else:  # The callback has been removed.
            self._patches.undo()
            self._trainer = None
            self._watch = None
        return original(*args, **kwargs)

    def _around_training(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        finally:  # No event tells a callback that training has raised.
            self._end_run()

    def _end_run(self) -> None:
        run, self._run = self._run, None
        if run:
            run.close()


def _calling_trainer(callback: object) -> Any:
    """Events do not pass the Trainer along, so it is found among the callers."""
    frame = inspect.currentframe()
    while frame is not None:
        is_method = frame.f_code.co_varnames[:1] == ("self",)
        owner = frame.f_locals.get("self") if is_method else None
        handler = getattr(owner, "callback_handler", None)
        if callback in getattr(handler, "callbacks", ()):
            return owner
        frame = frame.f_back
    return None
