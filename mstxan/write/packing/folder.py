"""The files of `mstxan packing`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import msgspec
import pandas as pd

from mstxan import __version__
from mstxan.packing.study import Study
from mstxan.write.csv_file import write_csv
from mstxan.write.packing import wording
from mstxan.write.packing.page import write_packing_page
from mstxan.write.staging import staged

PAGE = "packing.html"
_PLAN = "packing_plan.jsonl"


def write_packing(study: Study, out: Path, lang: str, *, plan: bool, inputs: Iterable[Path]) -> None:
    with staged(out, replaces=[_PLAN], inputs=inputs) as folder:
        summary = json.dumps(_summary(study, lang), ensure_ascii=False, indent=2)
        (folder / "packing.json").write_text(summary + "\n", encoding="utf-8", errors="replace")
        write_csv(_curves(study), folder / "packing.csv")
        write_packing_page(study, folder / PAGE, lang)
        if plan:
            _write_plan(study, folder / _PLAN)


def _summary(study: Study, lang: str) -> dict[str, object]:
    data, outcomes, settings = study.dataset, study.outcomes, study.settings
    slowdowns = {name: outcome.slowdown for name, outcome in outcomes.items()}
    return {
        "format": 1,
        "version": __version__,
        "input": {
            "file": data.name,
            "format": data.format,
            "layout": data.layout,
            "columns": data.columns,
            "tokenizer": data.tokenizer,
            "shards": [asdict(shard) for shard in data.shards],
        },
        "settings": asdict(settings),
        "samples": len(study.samples.lengths),
        "real_tokens": study.real_tokens,
        "lengths": {
            "count": len(data.lengths),
            "sum": int(data.lengths.sum()),
            "min": int(data.lengths.min()),
            "mean": float(data.lengths.mean()),
            **{f"p{percent}": value for percent, value in study.percentiles.items()},
            "max": int(data.lengths.max()),
        },
        "overlong": {
            "samples": study.overlong_records,
            "action": settings.overlong,
            "tokens_lost": study.lost_tokens,
        },
        # Balancing only reorders the packs of `best_fit`, so it has no cost of its own.
        "cost": {name: outcome.cost for name, outcome in outcomes.items() if name != "balanced"},
        "mean_sample_cost": {name: outcome.mean_sample_cost for name, outcome in outcomes.items()},
        "tokens_computed": {name: outcome.computed for name, outcome in outcomes.items()},
        "batches": {name: outcome.groups for name, outcome in outcomes.items()},
        "slowdown": slowdowns if settings.ranks else None,
        "estimated_speedup": {name: study.speedup(name) for name in outcomes},
        "recommendation": {
            "strategy": study.recommended,
            "estimated_speedup": study.speedup(study.recommended),
            "text": wording.recommendation(study).render(lang),
        },
        "notes": [note.render(lang) for note in (*wording.warnings(study), *data.notes)],
        "problems": [problem.as_dict(lang) for problem in data.problems],
        "left_out": data.left_out,
    }


def _curves(study: Study) -> pd.DataFrame:
    points = pd.DataFrame(study.curves)
    packed = points["strategy"].isin(["next_fit", "best_fit"])
    setting = points["setting"].astype("Int64")
    chosen_setting = packed.map({True: study.settings.pack_length, False: study.settings.batch_size})
    return pd.DataFrame(
        {
            "Strategy": points["strategy"],
            "BatchSize": setting.mask(packed),
            "PackLength": setting.where(packed),
            "RealTokensPerBatch": points["tokens_per_batch"],
            "Cost": points["cost"],
            "Chosen": (setting == chosen_setting).astype(int),
        }
    )


def _write_plan(study: Study, path: Path) -> None:
    plan, ranks = study.plan, study.settings.ranks
    columns = {"indices": study.samples.records[plan.order], "lengths": plan.lengths}
    if study.settings.overlong == "split":
        columns["offsets"] = study.samples.offsets[plan.order]
    # `data` yields Python ints one at a time, where `tolist` would hold millions of them at once.
    extents = zip(plan.starts.data, plan.sizes.data, strict=True)
    with path.open("wb") as file:
        for pack, (start, size) in enumerate(extents):
            place = {"step": pack // ranks, "rank": pack % ranks} if ranks else {}
            samples = {name: values[start : start + size].tolist() for name, values in columns.items()}
            file.write(msgspec.json.encode({"pack": pack, **place, **samples}) + b"\n")
