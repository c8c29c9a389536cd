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
    tokens = {
        key: f"{study.real_tokens / study.outcomes[strategy].groups:,.0f}"
        for key, strategy in (("batch", "padding"), ("pack", study.recommended))
    }
    how = "packing.how_next_fit" if study.recommended == "next_fit" else "packing.how_plan"
    return [Message(how), Message("packing.how_global_batch", **tokens)]


def warnings(study: Study) -> list[Message]:
    """What limits the figures: samples that were too long, and too few packs to keep the ranks busy."""
    settings, found = study.settings, []
    if study.overlong_records:
        found.append(
            Message(
                f"packing.overlong_{settings.overlong}",
                count=f"{study.overlong_records:,}",
                limit=settings.pack_length,
                longest=int(study.dataset.lengths.max()),
                tokens=f"{study.lost_tokens:,}",
                share=f"{100 * study.lost_tokens / study.dataset.lengths.sum():.3g}%",
            )
        )
    packs = study.outcomes["best_fit"].groups
    if settings.ranks and packs < settings.ranks:
        found.append(Message("packing.few_packs", packs=packs, ranks=settings.ranks))
    elif settings.ranks and (packs + study.idle_ranks) / packs > WORTHWHILE:
        found.append(Message("packing.idle_ranks", packs=packs, idle=study.idle_ranks, ranks=settings.ranks))
    return found
