"""Putting each of a batch's predictions beside the label that it is meant to match."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from mstxan.record.tokens import IGNORED_LABEL, real_positions, special_id

_GENERATIVE_CLASS = re.compile("CausalLM|LMHeadModel|ConditionalGeneration")
_CONFIDENCE_SAMPLES = 32


@dataclass
class Aligned:
    """Rows of ids on the host, all of one shape."""

    predicted: Any
    labels: Any
    """IGNORED_LABEL where there is nothing to match."""
    shown: Any
    """True where a prediction belongs in a sample."""
    is_text: bool
    inputs: Any = None
    """For a causal model, the token that follows each position: what the label normally is."""
    confidence: float = 1.0


class Aligner:
    def __init__(self, trainer: Any) -> None:
        config = getattr(trainer.model, "config", None)
        self._encoder_decoder = bool(getattr(config, "is_encoder_decoder", False))
        # Looking at every module sees through adapters and other wrappers.
        classes = {base.__name__ for kind in set(map(type, trainer.model.modules())) for base in kind.__mro__}
        self._generative = any(map(_GENERATIVE_CLASS.search, classes))
        self._may_be_causal = not self._encoder_decoder and (
            self._generative or "PreTrainedModel" not in classes
        )
        self._vocabulary = getattr(config, "vocab_size", None)
        self._pad_id = special_id(trainer, "pad_token_id")
        self._pad_is_a_label = self._pad_id == special_id(trainer, "eos_token_id")

    def align(self, batch: Mapping[str, Any], output: Any) -> Aligned | None:
        """None for outputs that are neither scores of classes nor generated tokens."""
        batch = {key: value.cpu() for key, value in batch.items() if torch.is_tensor(value)}
        labels = batch.get("labels")
        while isinstance(output, tuple | list) and output:
            output = output[0]
        if not torch.is_tensor(output) or (labels is not None and labels.is_floating_point()):
            return None
        if not output.is_floating_point():
            return self._generated(batch, output.cpu()) if output.ndim == 2 else None
        if output.ndim not in (2, 3) or output.shape[-1] < 2:
            return None
        # Reducing on the device means that no logits are copied or kept.
        predicted = output.argmax(-1).cpu()
        if labels is not None and (labels.shape[:1] != output.shape[:1]):
            return None
        if output.ndim == 3:
            return self._per_token(batch, predicted, output)
        labels = torch.full_like(predicted, IGNORED_LABEL) if labels is None else labels
        if labels.numel() != len(predicted):
            return None
        return Aligned(
            predicted[:, None], labels.reshape(-1, 1), torch.ones(len(predicted), 1, dtype=torch.bool), False
        )

    def _per_token(self, batch: dict[str, Any], predicted: Any, logits: Any) -> Aligned | None:
        ids, labels = batch.get("input_ids"), batch.get("labels")
        has_labels = labels is not None
        labels = torch.full_like(predicted, IGNORED_LABEL) if labels is None else labels.long()
        if labels.ndim != 2:
            return None
        if self._encoder_decoder or ids is None or ids.shape != labels.shape:
            ids = None
        real = None if ids is None else real_positions(batch, self._pad_id)
        real = torch.ones_like(labels, dtype=torch.bool) if real is None else real
        labels = labels.masked_fill(~real, IGNORED_LABEL)
        causal = self._may_be_causal and (self._generative or (has_labels and _repeats_inputs(labels, ids)))
        is_text = causal or self._encoder_decoder or logits.shape[-1] == self._vocabulary
        if is_text:
            labels = self._without_padding(labels)
        if not causal:
            shown = labels != IGNORED_LABEL if has_labels else real
            return Aligned(predicted, labels, shown, is_text) if predicted.shape == labels.shape else None
        labels = batch["shift_labels"] if "shift_labels" in batch else shifted(labels, 1)
        # Virtual tokens and `logits_to_keep` change the length at the front.
        width = min(predicted.shape[1], labels.shape[1])
        labels = labels[:, -width:]
        shown = labels != IGNORED_LABEL if has_labels else real[:, -width:]
        following = None if ids is None else shifted(ids.long(), 1)[:, -width:]
        return Aligned(
            predicted[:, -width:], labels, shown, True, following, _confidence(logits[:, -width:], shown)
        )

    def _generated(self, batch: dict[str, Any], tokens: Any) -> Aligned | None:
        ids, labels = batch.get("input_ids"), batch.get("labels")
        if self._encoder_decoder:
            tokens = tokens[:, 1:]  # The decoder's start token.
        elif ids is not None:
            tokens = tokens[:, ids.shape[1] :]  # The prompt.
            if labels is not None and _repeats_inputs(labels, ids):
                labels = None  # The answer was in the prompt, so no label says what follows it.
        if labels is None or labels.ndim != 2 or len(labels) != len(tokens):
            labels = torch.full_like(tokens, IGNORED_LABEL)
        answers = [row[row != IGNORED_LABEL] for row in self._without_padding(labels.long())]
        both = pad_sequence([*tokens.long(), *answers], batch_first=True, padding_value=IGNORED_LABEL)
        predicted, labels = both[: len(tokens)], both[len(tokens) :]
        shown = predicted != IGNORED_LABEL
        return Aligned(
            predicted, labels, shown if self._pad_id is None else shown & (predicted != self._pad_id), True
        )

    def _without_padding(self, labels: Any) -> Any:
        if self._pad_id is None or self._pad_is_a_label:
            return labels
        return labels.masked_fill(labels == self._pad_id, IGNORED_LABEL)


def shifted(rows: Any, places: int) -> Any:
    """Each position gets the value that stood `places` to its right."""
    return torch.nn.functional.pad(rows, (-places, places), value=IGNORED_LABEL) if rows.shape[1] else rows


def _repeats_inputs(labels: Any, ids: Any) -> bool:
    if ids is None or ids.shape != labels.shape:
        return False
    valid = labels != IGNORED_LABEL
    return bool(valid.any() and (labels == ids)[valid].all())


def _confidence(logits: Any, wanted: Any) -> float:
    """The mean probability of the likeliest token, at a few positions spread over the batch."""
    places = wanted.nonzero()
    if not len(places):
        return 0.0
    rows, columns = places[:: -(-len(places) // _CONFIDENCE_SAMPLES)].to(logits.device).unbind(1)
    return float(logits[rows, columns].float().softmax(-1).amax(-1).mean())
