"""Putting each of a batch's predictions beside the label that it is meant to match."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from mstxan.record.tokens import IGNORED_LABEL, has_shape_of, real_positions, special_id

_GENERATIVE_CLASS = re.compile("CausalLM|LMHeadModel|ConditionalGeneration")
# A softmax over the vocabulary is costly, and a few positions tell a trained model from an untrained one.
_CONFIDENCE_SAMPLES = 32

Batch = dict[str, Any]


@dataclass
class Aligned:
    """Rows of ids on the host, all of one shape."""

    predicted: Any
    labels: Any
    """IGNORED_LABEL where there is nothing to match."""
    shown: Any
    """True where a prediction belongs in a sample."""
    is_text: bool
    next_inputs: Any = None
    """For a causal model, the token that follows each position: what the label normally is."""
    confidence: float = 1.0


class Aligner:
    def __init__(self, trainer: Any) -> None:
        config = getattr(trainer.model, "config", None)
        self._is_encoder_decoder = bool(getattr(config, "is_encoder_decoder", False))
        self._vocabulary_size = getattr(config, "vocab_size", None)

        class_names = _class_names(trainer.model)
        self._is_generative = any(_GENERATIVE_CLASS.search(name) for name in class_names)
        self._is_plain_module = "PreTrainedModel" not in class_names

        self._pad_id = special_id(trainer, "pad_token_id")
        self._pad_is_a_label = self._pad_id == special_id(trainer, "eos_token_id")

    def align(self, batch: Mapping[str, Any], output: Any) -> Aligned | None:
        """None for outputs that are neither scores of classes nor generated tokens."""
        on_host = {key: value.cpu() for key, value in batch.items() if torch.is_tensor(value)}
        labels = on_host.get("labels")
        while isinstance(output, tuple | list) and output:
            output = output[0]

        is_regression = labels is not None and labels.is_floating_point()
        if is_regression or not torch.is_tensor(output):
            return None
        if not output.is_floating_point():
            return self._generated(on_host, output.cpu()) if output.ndim == 2 else None

        has_classes = output.ndim in (2, 3) and output.shape[-1] > 1
        has_a_row_per_label = labels is None or labels.shape[:1] == output.shape[:1]
        if not (has_classes and has_a_row_per_label):
            return None
        # Reducing on the device means that no logits are copied or kept.
        predicted = output.argmax(-1).cpu()
        if output.ndim == 2:
            return _per_example(predicted, labels)
        return self._per_token(on_host, predicted, output)

    def _per_token(self, batch: Batch, predicted: Any, logits: Any) -> Aligned | None:
        has_labels = "labels" in batch
        labels = batch["labels"].long() if has_labels else _no_labels(predicted)
        if labels.ndim != 2:
            return None

        # Inputs say where the padding is only if they share the labels' positions.
        input_ids = batch.get("input_ids")
        if self._is_encoder_decoder or not has_shape_of(input_ids, labels):
            input_ids = None
        is_real = None if input_ids is None else real_positions(batch, self._pad_id)
        if is_real is None:
            is_real = torch.ones_like(labels, dtype=torch.bool)
        labels = labels.masked_fill(~is_real, IGNORED_LABEL)

        is_causal = self._is_causal(labels, input_ids)
        is_text = is_causal or self._is_encoder_decoder or logits.shape[-1] == self._vocabulary_size
        if is_text:
            labels = self._without_padding(labels)
        if is_causal:
            next_labels = batch["shift_labels"] if "shift_labels" in batch else shifted(labels, 1)
            shown = next_labels != IGNORED_LABEL if has_labels else is_real
            return _next_token(predicted, logits, next_labels, shown, input_ids)

        if predicted.shape != labels.shape:
            return None
        shown = labels != IGNORED_LABEL if has_labels else is_real
        return Aligned(predicted, labels, shown, is_text)

    def _is_causal(self, labels: Any, input_ids: Any) -> bool:
        if self._is_encoder_decoder:
            return False
        # A plain module's class says nothing, so its labels have to.
        return self._is_generative or (self._is_plain_module and _repeats_inputs(labels, input_ids))

    def _generated(self, batch: Batch, tokens: Any) -> Aligned:
        input_ids = batch.get("input_ids")
        labels = batch.get("labels")
        if self._is_encoder_decoder:
            tokens = tokens[:, 1:]  # The decoder's start token.
        elif input_ids is not None:
            prompt_length = input_ids.shape[1]
            tokens = tokens[:, prompt_length:]
            if labels is not None and _repeats_inputs(labels, input_ids):
                labels = None  # The answer was in the prompt, so no label says what follows it.
        if labels is None or labels.ndim != 2 or len(labels) != len(tokens):
            labels = _no_labels(tokens)

        # Padding both together brings the generated rows and the answers to one width.
        answers = [row[row != IGNORED_LABEL] for row in self._without_padding(labels.long())]
        padded = pad_sequence([*tokens.long(), *answers], batch_first=True, padding_value=IGNORED_LABEL)
        predicted = padded[: len(tokens)]
        expected = padded[len(tokens) :]

        shown = predicted != IGNORED_LABEL
        if self._pad_id is not None:
            shown &= predicted != self._pad_id
        return Aligned(predicted, expected, shown, is_text=True)

    def _without_padding(self, labels: Any) -> Any:
        if self._pad_id is None or self._pad_is_a_label:
            return labels
        return labels.masked_fill(labels == self._pad_id, IGNORED_LABEL)


def shifted(rows: Any, places: int) -> Any:
    """Each position gets the value that stood `places` to its right."""
    if rows.shape[1] == 0:
        return rows
    return torch.nn.functional.pad(rows, (-places, places), value=IGNORED_LABEL)


def _class_names(model: Any) -> set[str]:
    """Those of every module and its bases, which sees through adapters and other wrappers."""
    classes = {type(module) for module in model.modules()}
    return {base.__name__ for module_class in classes for base in module_class.__mro__}


def _no_labels(predicted: Any) -> Any:
    return torch.full_like(predicted, IGNORED_LABEL)


def _per_example(predicted: Any, labels: Any) -> Aligned | None:
    if labels is None:
        labels = _no_labels(predicted)
    if labels.numel() != len(predicted):
        return None
    shown = torch.ones(len(predicted), 1, dtype=torch.bool)
    return Aligned(predicted[:, None], labels.reshape(-1, 1), shown, is_text=False)


def _next_token(predicted: Any, logits: Any, next_labels: Any, shown: Any, input_ids: Any) -> Aligned:
    # Virtual tokens and `logits_to_keep` change the length at the front, so rows line up at their ends.
    width = min(predicted.shape[1], next_labels.shape[1])
    common = slice(-width, None)
    next_inputs = None if input_ids is None else shifted(input_ids.long(), 1)[:, common]
    return Aligned(
        predicted=predicted[:, common],
        labels=next_labels[:, common],
        shown=shown[:, common],
        is_text=True,
        next_inputs=next_inputs,
        confidence=_confidence(logits[:, common], shown[:, common]),
    )


def _repeats_inputs(labels: Any, input_ids: Any) -> bool:
    if not has_shape_of(input_ids, labels):
        return False
    is_labelled = labels != IGNORED_LABEL
    repeats = (labels == input_ids)[is_labelled]
    return bool(is_labelled.any() and repeats.all())


def _confidence(logits: Any, wanted: Any) -> float:
    """The mean probability of the likeliest token, at a few positions spread over the batch."""
    positions = wanted.nonzero()
    if len(positions) == 0:
        return 0.0
    stride = math.ceil(len(positions) / _CONFIDENCE_SAMPLES)
    rows, columns = positions[::stride].to(logits.device).unbind(1)
    probabilities = logits[rows, columns].float().softmax(-1)
    return float(probabilities.amax(-1).mean())
