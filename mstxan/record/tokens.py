"""Counting a batch's tokens without waiting for the device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

IGNORED_LABEL = -100


def count_tokens(batch: object, pad_id: int | None) -> list[tuple[Any, int]]:
    """Real tokens (maybe a tensor) and positions, for each text: preference data has several."""
    if not isinstance(batch, Mapping):
        return []
    counts = []
    for key, ids in batch.items():
        prefix = str(key).removesuffix("input_ids")
        if prefix not in (key, "decoder_") and torch.is_tensor(ids) and ids.ndim:
            real = real_positions(batch, pad_id, prefix)
            counts.append((ids.numel() if real is None else real.sum(), ids.numel()))
    return counts


def real_positions(batch: Mapping[str, Any], pad_id: int | None, prefix: str = "") -> Any:
    """True where the input is not padding; None if nothing says that any of it is."""
    ids = batch[f"{prefix}input_ids"]
    mask: Any = batch.get(f"{prefix}attention_mask")
    if torch.is_tensor(mask) and mask.ndim == 4 and mask.shape[-2:] == (ids.shape[-1],) * 2:
        # A real token attends to itself. A mask of floats is added to the scores, so 0 lets through.
        own = mask[:, 0].diagonal(dim1=-2, dim2=-1)
        mask = (own > -1 if own.is_floating_point() else own).expand_as(ids)
    if _lines_up(mask, ids):
        return mask.ne(0)  # Packed batches number their sequences 1, 2, 3 here.

    labels: Any = batch.get(f"{prefix}labels")
    positions: Any = batch.get(f"{prefix}position_ids")
    if pad_id is not None:
        content = ids.ne(pad_id)
    elif _lines_up(positions, ids):
        content = positions.ne(0)
    else:
        return None
    if _lines_up(labels, ids):
        content |= labels.ne(IGNORED_LABEL)
    # Only runs at the ends are padding: inside a row the same id is often the end of a sequence.
    seen = content.cumsum(-1)
    before_end = (seen < seen[..., -1:]) | content
    return before_end if pad_id is None else before_end & (seen > 0)


def _lines_up(values: object, ids: Any) -> bool:
    return isinstance(values, torch.Tensor) and values.shape == ids.shape


def tokenizer_of(trainer: Any) -> Any:
    """Also from within a multimodal processor, or from the collator. None if there is none."""
    for holder in (getattr(trainer, "processing_class", None), trainer.data_collator):
        for candidate in (getattr(holder, "tokenizer", None), holder):
            if hasattr(candidate, "decode"):
                return candidate
    return None


def special_id(trainer: Any, name: str) -> int | None:
    """`pad_token_id` or the like, from the tokenizer, else from the model's configuration."""
    for holder in (tokenizer_of(trainer), getattr(trainer.model, "config", None)):
        value = getattr(holder, name, None)
        if isinstance(value, int):
            return value
    return None
