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
        self._warned = False
        self.reset()

    def reset(self) -> None:
        self._aligner: Aligner | None = None
        self._matches = Matches()
        self._samples: list[dict[str, str]] = []

    def around_step(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        inputs = argument(args, kwargs, 1, "inputs")
        # Taken first, as some trainers remove the labels from the batch.
        batch = {k: inputs[k] for k in _WATCHED_INPUTS if k in inputs} if isinstance(inputs, Mapping) else {}
        logits: list[Any] = []

        def keep_logits(compute_loss: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            result = compute_loss(*args, **kwargs)
            with self._guard():
                logits[:] = [_logits(result)]
            return result

        # With no metrics to compute, the step returns only the loss, although the model made logits.
        patches = Patches()
        patches.wrap(self._trainer, "compute_loss", keep_logits)
        try:
            result = original(*args, **kwargs)
        finally:
            patches.undo()
        with self._guard():
            self._observe(batch, next((found for found in (*logits, result[1]) if found is not None), None))
        logits.clear()
        return result

    def finish(self, step: int, metrics: Mapping[str, Any]) -> None:
        with self._guard():
            prefixes = (key.removesuffix("_samples_per_second") for key in metrics)
            dataset = next((prefix for prefix in prefixes if f"{prefix}_runtime" in metrics), "eval")
            matches = self._matches
            config = getattr(self._trainer.model, "config", None)
            fault = matches.misalignment(tied_embeddings=getattr(config, "tie_word_embeddings", False))
            if fault and not self._warned:
                self._warned = True
                warn(Message(f"record.{fault}_off_by_one", step=step))
            place = {"step": step, "time": round(time.time(), 3), "dataset": dataset}
            loss = metrics.get(f"{dataset}_loss")
            figures = {
                "loss": None if loss is None else float(loss),
                "match_rate": matches.matched / matches.valid if matches.valid else None,
                "matched_tokens": matches.matched,
                "valid_tokens": matches.valid,
                "off_by_one": fault is not None,
            }
            self._journal.append("evaluation", [place | figures])
            if self._samples:
                self._journal.append("predictions", [place | {"samples": self._samples}], "predictions")
        self.reset()

    def _observe(self, batch: dict[str, Any], output: Any) -> None:
        self._aligner = self._aligner or Aligner(self._trainer)
        aligned = self._aligner.align(batch, output)
        if aligned is None:
            return
        rows = self._fresh_rows(len(aligned.labels))
        self._matches.add(aligned, rows)
        if self._journal.rank == 0:
            self._samples += [
                self._sample(aligned, row) for row in range(min(rows, _SAMPLES - len(self._samples)))
            ]

    def _fresh_rows(self, rows: int) -> int:
        """The last batch is filled up with repeats, so that every rank gets as many rows."""
        args, state = self._trainer.args, self._trainer.accelerator.gradient_state
        repeats = args.world_size > 1 and state.end_of_dataloader and state.remainder > 0
        if not repeats or rows != args.eval_batch_size or args.dataloader_drop_last:
            return rows
        return int(min(max(state.remainder - args.process_index * rows, 0), rows))

    def _sample(self, aligned: Aligned, row: int) -> dict[str, str]:
        labels = aligned.labels[row]
        ids = {
            "predicted": aligned.predicted[row][aligned.shown[row]],
            "expected": labels[labels != IGNORED_LABEL],
        }
        return {
            key: self._text(found[:_TOKENS_PER_SAMPLE].tolist(), aligned.is_text)
            for key, found in ids.items()
        }

    def _text(self, ids: list[int], is_text: bool) -> str:
        if not is_text:
            names = getattr(getattr(self._trainer.model, "config", None), "id2label", None) or {}
            return " ".join(str(names.get(label, label)) for label in ids)
        if (tokenizer := tokenizer_of(self._trainer)) is not None:
            # A model's vocabulary is often padded beyond the tokenizer's, and some tokenizers then raise.
            with suppress(Exception):
                return str(tokenizer.decode(ids))
        return " ".join(map(str, ids))


def _logits(result: object) -> Any:
    """From the `(loss, outputs)` of `compute_loss`."""
    outputs = result[1] if isinstance(result, tuple) and len(result) == 2 else None
    if isinstance(outputs, Mapping):
        return outputs.get("logits")
    return outputs[1:] or None if isinstance(outputs, tuple) else None
