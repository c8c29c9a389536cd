"""Watching a Trainer's predictions during `evaluate` and `predict`.

Each batch is looked at as `prediction_step` hands it to the metrics, and passed on untouched. Going through
`compute_metrics` instead would make the Trainer gather and keep logits that it otherwise drops.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from mstxan.record.alignment import Aligned, Aligner
from mstxan.record.journal import Journal
from mstxan.record.matches import Matches
from mstxan.record.notice import Guard, warn
from mstxan.record.patches import Patches, argument
from mstxan.record.tokens import IGNORED_LABEL, tokenizer_of
from mstxan.text import Message

_SAMPLES = 8
_TOKENS_PER_SAMPLE = 64
_WATCHED_INPUTS = ("input_ids", "attention_mask", "position_ids", "labels", "shift_labels")


class PredictionWatch:
    def __init__(self, trainer: Any, journal: Journal) -> None:
        self._trainer = trainer
        self._journal = journal
        self._guard = Guard("record.predictions_failed")
        self._has_warned = False
        self.reset()

    def reset(self) -> None:
        self._aligner: Aligner | None = None
        self._matches = Matches()
        self._samples: list[dict[str, str]] = []

    def around_step(self, prediction_step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # Taken first, as some trainers remove the labels from the batch.
        batch = _watched_inputs(argument(args, kwargs, 1, "inputs"))
        logits = None

        def keep_logits(compute_loss: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            nonlocal logits
            result = compute_loss(*args, **kwargs)
            with self._guard():
                logits = _logits(result)
            return result

        # With no metrics to compute, the step returns only the loss, although the model made logits.
        patches = Patches()
        patches.wrap(self._trainer, "compute_loss", keep_logits)
        try:
            result = prediction_step(*args, **kwargs)
        finally:
            patches.undo()

        with self._guard():
            step_output = result[1]
            self._observe(batch, step_output if logits is None else logits)
        logits = None  # Frees the device's memory even if someone else still holds the wrapper.
        return result

    def finish(self, step: int, metrics: Mapping[str, Any]) -> None:
        with self._guard():
            self._log_evaluation(step, metrics)
        self.reset()

    def _log_evaluation(self, step: int, metrics: Mapping[str, Any]) -> None:
        matches = self._matches
        tied_embeddings = self._model_setting("tie_word_embeddings")
        misaligned = matches.misalignment(tied_embeddings=bool(tied_embeddings))
        if misaligned and not self._has_warned:
            self._has_warned = True
            warn(Message(f"record.{misaligned}_off_by_one", step=step))

        dataset = _dataset_name(metrics)
        loss = metrics.get(f"{dataset}_loss")
        identity = {"step": step, "time": round(time.time(), 3), "dataset": dataset}
        figures = {
            "loss": None if loss is None else float(loss),
            "match_rate": matches.matched / matches.valid if matches.valid else None,
            "matched_tokens": matches.matched,
            "valid_tokens": matches.valid,
            "off_by_one": misaligned is not None,
        }
        self._journal.append("evaluation", [identity | figures])
        if self._samples:
            self._journal.append("predictions", [identity | {"samples": self._samples}], name="predictions")

    def _observe(self, batch: dict[str, Any], output: Any) -> None:
        if self._aligner is None:
            self._aligner = Aligner(self._trainer)
        aligned = self._aligner.align(batch, output)
        if aligned is None:
            return
        rows = self._rows_without_repeats(len(aligned.labels))
        self._matches.add(aligned, rows)
        if self._journal.rank == 0:
            samples_wanted = _SAMPLES - len(self._samples)
            for row in range(min(rows, samples_wanted)):
                self._samples.append(self._sample(aligned, row))

    def _rows_without_repeats(self, rows: int) -> int:
        """The last batch is filled up with repeats, so that every rank gets as many rows."""
        args = self._trainer.args
        loader = self._trainer.accelerator.gradient_state
        is_short_last_batch = args.world_size > 1 and loader.end_of_dataloader and loader.remainder > 0
        was_filled_up = is_short_last_batch and rows == args.eval_batch_size and not args.dataloader_drop_last
        if not was_filled_up:
            return rows
        taken_by_lower_ranks = args.process_index * rows
        left_for_this_rank = max(loader.remainder - taken_by_lower_ranks, 0)
        return int(min(left_for_this_rank, rows))

    def _sample(self, aligned: Aligned, row: int) -> dict[str, str]:
        predicted = aligned.predicted[row][aligned.shown[row]]
        labels = aligned.labels[row]
        expected = labels[labels != IGNORED_LABEL]
        spell = self._decoded if aligned.is_text else self._class_names
        return {
            "predicted": spell(predicted[:_TOKENS_PER_SAMPLE].tolist()),
            "expected": spell(expected[:_TOKENS_PER_SAMPLE].tolist()),
        }

    def _decoded(self, ids: list[int]) -> str:
        tokenizer = tokenizer_of(self._trainer)
        if tokenizer is not None:
            # A model's vocabulary is often padded beyond the tokenizer's, and some tokenizers then raise.
            with suppress(Exception):
                return str(tokenizer.decode(ids))
        return " ".join(map(str, ids))

    def _class_names(self, ids: list[int]) -> str:
        names = self._model_setting("id2label") or {}
        return " ".join(str(names.get(label, label)) for label in ids)

    def _model_setting(self, name: str) -> Any:
        config = getattr(self._trainer.model, "config", None)
        return getattr(config, name, None)


def _watched_inputs(inputs: object) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        return {}
    return {key: inputs[key] for key in _WATCHED_INPUTS if key in inputs}


def _dataset_name(metrics: Mapping[str, Any]) -> str:
    """Callbacks are not told it, but it begins the names of the speed metrics."""
    for key in metrics:
        prefix = key.removesuffix("_samples_per_second")
        if f"{prefix}_runtime" in metrics:
            return prefix
    return "eval"


def _logits(result: object) -> Any:
    """From the `(loss, outputs)` of `compute_loss`."""
    if not (isinstance(result, tuple) and len(result) == 2):
        return None
    _loss, outputs = result
    if isinstance(outputs, Mapping):
        return outputs.get("logits")
    if isinstance(outputs, tuple) and len(outputs) > 1:
        return outputs[1:]  # The first is the loss again.
    return None
