"""Following one `Trainer.train()`: its spans, its profile and its log."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch

from mstxan.record.at_exit import ExitHook
from mstxan.record.journal import Journal
from mstxan.record.marker import span
from mstxan.record.notice import Guard
from mstxan.record.patches import Patches, argument
from mstxan.record.profiler import profile
from mstxan.record.shareable import loggable
from mstxan.record.step_log import PendingStep, StepLog
from mstxan.record.tokens import count_tokens, special_id
from mstxan.record.training_summary import write_summary

Method = Callable[..., Any]


class TrainingRun:
    """A step lasts from its first fetch to the next step's, so it holds its evaluation and checkpoint."""

    def __init__(self, trainer: Any, journal: Journal, capture: profile, log_interval: int) -> None:
        self._trainer = trainer
        self._journal = journal
        self._capture = capture
        self._log_interval = log_interval
        self._pad_id = special_id(trainer, "pad_token_id")
        self._log = StepLog(journal)
        self._guard = Guard("record.monitor_failed")
        self._patches = Patches()
        self._optimizer_span = ExitStack()
        self._step: PendingStep | None = None
        self._in_training_step = False
        self._exit_hook = ExitHook(self.close)

    def open(self, *, show_secrets: bool) -> None:
        trainer = self._trainer
        # Callbacks hear nothing between these calls, and never see a batch.
        self._patches.wrap(trainer, "get_batch_samples", self._fetch)
        self._patches.wrap(trainer, "training_step", self._training_step)
        self._patches.wrap(trainer, "compute_loss", self._forward)
        self._patches.wrap(trainer.accelerator, "backward", self._backward)
        self._patches.wrap(trainer, "_save_checkpoint", self._untimed("save_checkpoint"))
        self._patches.wrap(trainer, "evaluate", self._untimed("evaluate"))
        start = {
            "step": trainer.state.global_step,
            "time": time.time(),
            "world_size": trainer.args.world_size,
        }
        with self._guard():
            start["arguments"] = loggable(trainer.args.to_dict(), show_secrets=show_secrets)
        with self._guard():
            self._journal.append("start", [start])

    def begin_step(self) -> None:
        """Several events call this, as which comes first differs between releases. Only the first counts."""
        number = self._trainer.state.global_step + 1
        if self._step is not None and self._step.step == number:
            return
        if self._step is None:
            self._capture.start()
            self._log.restart_clock()
        else:
            with self._log.paused():
                self._capture.step()
        self._step = PendingStep(number, self._capture._is_recording())
        with self._guard():
            rate = self._trainer.optimizer.param_groups[0]["lr"]
            # A scheduler changes a tensor in place.
            self._step.learning_rate = rate.detach().clone() if torch.is_tensor(rate) else float(rate)

    def begin_optimizer(self) -> None:
        self._optimizer_span.enter_context(span("optimizer"))

    def end_optimizer(self) -> None:
        self._optimizer_span.close()

    def end_step(self, control: Any) -> None:
        self.end_optimizer()
        if self._step is None:
            return
        # Writing before a checkpoint leaves no gap in the log of a run that resumes from it.
        waits_anyway = control.should_save or control.should_evaluate or control.should_training_stop
        is_logging_step = self._step.step % self._log_interval == 0
        with self._guard():
            self._log.end_step(self._step, write=waits_anyway or is_logging_step)

    def close(self) -> None:
        self._exit_hook.cancel()
        self._patches.undo()
        self.end_optimizer()
        with self._guard():
            self._log.flush()
        self._capture.stop()
        with self._guard():
            write_summary(self._journal)

    def _fetch(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        self.begin_step()
        # The call as a whole also gathers token counts, and so would hold the wait for the slowest rank.
        if args and isinstance(args[0], Iterator):
            args = (_MarkedBatches(args[0]), *args[1:])
        return original(*args, **kwargs)

    def _training_step(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        self.begin_step()
        assert self._step is not None
        with self._guard():
            batch = argument(args, kwargs, 1, "inputs")
            self._step.tokens += count_tokens(batch, self._pad_id)
        self._in_training_step = True
        try:
            loss = original(*args, **kwargs)
        finally:
            self._in_training_step = False
        if torch.is_tensor(loss) and loss.numel() == 1:
            self._step.losses.append(loss.detach().clone())  # A compiled graph may reuse the memory.
        return loss

    def _forward(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        if not self._in_training_step:  # Evaluation calls `compute_loss` too.
            return original(*args, **kwargs)
        with span("forward"):
            return original(*args, **kwargs)

    def _backward(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        with span("backward"):
            return original(*args, **kwargs)

    def _untimed(self, name: str) -> Method:
        """A wrapper for work that gets a span, but does not count towards the logged step time."""

        def around(original: Method, *args: Any, **kwargs: Any) -> Any:
            with self._log.paused(), span(name):
                return original(*args, **kwargs)

        return around


class _MarkedBatches:
    """An iterator that marks each fetch."""

    def __init__(self, batches: Iterator[Any]) -> None:
        self._batches = batches

    def __iter__(self) -> _MarkedBatches:
        return self

    def __next__(self) -> Any:
        with span("dataloader"):
            return next(self._batches)
