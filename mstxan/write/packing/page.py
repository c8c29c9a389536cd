"""The data behind packing.html, whose size does not grow with the data set."""

from __future__ import annotations

import math
from dataclasses import asdict
from pathlib import Path

import numpy as np

from mstxan.model.table import Ints
from mstxan.packing.groups import best_fit_packs
from mstxan.packing.study import Study
from mstxan.write.packing import wording
from mstxan.write.page_shell import write_page

_BINS = 60
_LONG_TAIL = 30
"""With the longest sample this many times the median, half the samples would lie in two even bins."""
_MOST_DRAWN_SAMPLES = 64


def write_packing_page(study: Study, path: Path, lang: str) -> None:
    dataset = study.dataset
    data = {
        "source": wording.source_sentence(study),
        "advice": wording.recommendation(study),
        "recommended": study.recommended,
        "nextSteps": wording.next_steps(study),
        "warnings": wording.warnings(study),
        "notes": dataset.notes,
        "problems": [[problem.message, problem.message.remedy] for problem in dataset.problems],
        "settings": study.settings,
        "samples": len(study.samples.lengths),
        "realTokens": study.real_tokens,
        "strategies": [
            {
                "key": key,
                "name": wording.strategy_name(study, key),
                "speedup": study.speedup(key),
                **asdict(outcome),
            }
            for key, outcome in study.outcomes.items()
        ],
        "percentiles": list(study.percentiles.items()),
        "longest": dataset.lengths.max(),
        "histogram": _histogram(dataset.lengths),
        "batch": _batch(study),
        "curves": [point._asdict() for point in study.curves],
    }
    write_page(path, "packing", data, lang)


def _histogram(lengths: Ints) -> dict[str, object]:
    """Bins of whole lengths. They widen geometrically where a long tail would squeeze the rest into a few."""
    least, end = int(lengths.min()), int(lengths.max()) + 1
    logarithmic = bool(end > _LONG_TAIL * np.median(lengths))
    if logarithmic:
        edges = np.unique(np.geomspace(least, end, _BINS + 1).round().astype(np.int64))
    else:
        width = math.ceil((end - least) / _BINS)
        edges = np.arange(least, end + width, width)
    counts, _ = np.histogram(lengths, edges)
    return {"edges": edges, "counts": counts, "logarithmic": logarithmic}


def _batch(study: Study) -> dict[str, object]:
    """A typical batch, or an even selection from a large one, and the same samples packed."""
    size = len(study.example)
    evenly_spaced = np.linspace(0, size - 1, min(size, _MOST_DRAWN_SAMPLES))
    drawn = study.example[evenly_spaced.round().astype(int)]
    lengths = study.samples.lengths[drawn]
    packs = best_fit_packs(lengths, study.settings.pack_length)
    samples_by_pack = np.split(packs.order, packs.starts[1:])
    fullest_first = sorted(samples_by_pack, key=lambda samples: -lengths[samples].sum())
    return {
        "size": size,
        "width": study.samples.lengths[study.example].max(),
        "records": study.samples.records[drawn],
        "lengths": lengths,
        "packs": fullest_first,
    }
