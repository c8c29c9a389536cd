"""What a packing study says in words, for the terminal and the page alike."""

from __future__ import annotations

from mstxan.packing.measure import describe_layout
from mstxan.packing.study import WORTHWHILE, Study
from mstxan.text import Message


def source_sentence(study: Study) -> Message:
    data = study.dataset
    layout = describe_layout(data.layout, data.columns)
    if data.tokenizer is not None:
        layout = Message("packing.counted_with", layout=layout, tokenizer=data.tokenizer)
    file_format = Message(f"packing.format_{data.format}")
    if data.shards:
        file_format = Message("packing.in_shards", format=file_format, count=len(data.shards))
    return Message(
        "packing.source",
        file=data.name,
        format=file_format,
        layout=layout,
        samples=f"{len(data.lengths):,}",
        tokens=f"{data.lengths.sum():,}",
    )


def strategy_name(study: Study, strategy: str) -> Message:
    return Message(
        f"packing.strategy_{strategy}", size=study.settings.batch_size, limit=study.settings.pack_length
    )


def recommendation(study: Study) -> Message:
    return Message(
        f"packing.advice_{study.recommended}",
        speedup=f"{study.speedup(study.recommended):.2f}",
        size=study.settings.batch_size,
        limit=study.settings.pack_length,
    )


def next_steps(study: Study) -> list[Message]:
    """What acting on the recommendation takes."""
    if study.recommended == "padding":
        return []
    if study.recommended == "sorted":
        return [Message("packing.how_sorted")]
    how = "packing.how_next_fit" if study.recommended == "next_fit" else "packing.how_plan"
    global_batch = Message(
        "packing.how_global_batch",
        batch=_real_tokens_per_group(study, "padding"),
        pack=_real_tokens_per_group(study, study.recommended),
    )
    return [Message(how), global_batch]


def _real_tokens_per_group(study: Study, strategy: str) -> str:
    return f"{study.real_tokens / study.outcomes[strategy].groups:,.0f}"


def warnings(study: Study) -> list[Message]:
    """What limits the figures: samples that were too long, and too few packs to keep the ranks busy."""
    found = (_overlong_warning(study), _idle_ranks_warning(study))
    return [warning for warning in found if warning]


def _overlong_warning(study: Study) -> Message | None:
    if not study.overlong_records:
        return None
    lost_percent = 100 * study.lost_tokens / study.dataset.lengths.sum()
    return Message(
        f"packing.overlong_{study.settings.overlong}",
        count=f"{study.overlong_records:,}",
        limit=study.settings.pack_length,
        longest=int(study.dataset.lengths.max()),
        tokens=f"{study.lost_tokens:,}",
        share=f"{lost_percent:.3g}%",
    )


def _idle_ranks_warning(study: Study) -> Message | None:
    ranks = study.settings.ranks
    packs = study.outcomes["best_fit"].groups
    if not ranks:
        return None
    if packs < ranks:
        return Message("packing.few_packs", packs=packs, ranks=ranks)
    slowdown_from_idling = (packs + study.idle_ranks) / packs
    if slowdown_from_idling > WORTHWHILE:
        return Message("packing.idle_ranks", packs=packs, idle=study.idle_ranks, ranks=ranks)
    return None
