"""Counting a batch's tokens without waiting for the device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

IGNORED_LABEL = -100


class TokenCount(NamedTuple):
    real: Any
    """A number, or a tensor that is still on the device."""
    padded: int


def count_tokens(batch: object, pad_id: int | None) -> list[TokenCount]:
    """A count for each text. Preference data has several, such as `chosen_input_ids`."""
    if not isinstance(batch, Mapping):
        return []
    counts = []
    for key, ids in batch.items():
        is_text = str(key).endswith("input_ids") and key != "decoder_input_ids"
        if is_text and torch.is_tensor(ids) and ids.ndim > 0:
            is_real = real_positions(batch, pad_id, prefix=key.removesuffix("input_ids"))
            real = ids.numel() if is_real is None else is_real.sum()
            counts.append(TokenCount(real, ids.numel()))
    return counts


def real_positions(batch: Mapping[str, Any], pad_id: int | None, prefix: str = "") -> Any:
    """True where the input is not padding; None if nothing says that any of it is."""
    ids = batch[f"{prefix}input_ids"]
    mask = _mask_per_token(batch.get(f"{prefix}attention_mask"), ids)
    if mask is not None:
        return mask.ne(0)  # Packed batches number their sequences 1, 2, 3 here.

    positions: Any = batch.get(f"{prefix}position_ids")
    if pad_id is not None:
        is_content = ids.ne(pad_id)
    elif has_shape_of(positions, ids):
        is_content = positions.ne(0)
    else:
        return None
    labels: Any = batch.get(f"{prefix}labels")
    if has_shape_of(labels, ids):
        is_content |= labels.ne(IGNORED_LABEL)

    # Only runs at the ends are padding: inside a row the same id is often the end of a sequence.
    content_so_far = is_content.cumsum(-1)
    content_in_row = content_so_far[..., -1:]
    up_to_last_content = is_content | (content_so_far < content_in_row)
    if pad_id is None:
        return up_to_last_content  # A row's first token has position 0 too, and is no padding.
    from_first_content = content_so_far > 0
    return from_first_content & up_to_last_content


def _mask_per_token(mask: Any, ids: Any) -> Any:
    """The attention mask in the shape of `ids`, or None."""
    length = ids.shape[-1]
    is_pairwise = torch.is_tensor(mask) and mask.ndim == 4 and mask.shape[-2:] == (length, length)
    if not is_pairwise:
        return mask if has_shape_of(mask, ids) else None

    attends_to_itself = mask[:, 0].diagonal(dim1=-2, dim2=-1)
    if attends_to_itself.is_floating_point():
        attends_to_itself = attends_to_itself > -1  # Floats are added to the scores, so 0 lets through.
    return attends_to_itself.expand_as(ids)


def has_shape_of(values: object, other: Any) -> bool:
    return isinstance(values, torch.Tensor) and values.shape == other.shape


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
