"""A capture's place in the parallel layout, as its metadata gives it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mstxan.model.table import encodable
from mstxan.model.whole_numbers import LARGEST_ID, whole_number

SIZE_KEYS = {
    "tp": "tensor_model_parallel_size",
    "pp": "pipeline_model_parallel_size",
    "dp": "data_parallel_size",
    "cp": "context_parallel_size",
    "ep": "expert_model_parallel_size",
    "world": "world_size",
}
_GROUP_SIZES = {"tp": "tp", "pp": "pp", "dp": "dp", "cp": "cp", "dp_cp": "dp_cp", "default_group": "world"}


@dataclass
class Parallel:
    sizes: dict[str, int] = field(default_factory=dict)
    stage: int | None = None
    labels: dict[str, str] = field(default_factory=dict)
    """HCCL group id -> `tp` and the like."""
    peers: list[tuple[str, int]] = field(default_factory=list)
    """Each named group, and a number that stands for its set of ranks."""


def parallel_layout(metadata: Mapping[str, object]) -> Parallel:
    parallel = Parallel()
    for group_id, group in json_object(metadata.get("parallel_group_info")).items():
        details = json_object(group)
        label, ranks = details.get("group_name"), details.get("global_ranks")
        if not label or not isinstance(label, str):
            continue
        parallel.labels[group_id] = label = encodable(label)
        if label == "pp":
            parallel.stage = whole_number(details.get("group_rank"), LARGEST_ID)
        if isinstance(ranks, list) and ranks and set(map(type, ranks)) == {int}:
            parallel.peers.append((label, peers_code(ranks)))
            if label in _GROUP_SIZES:
                parallel.sizes[_GROUP_SIZES[label]] = len(ranks)
    if "dp_cp" in parallel.sizes:
        with_context = parallel.sizes.pop("dp_cp")
        if "dp" in parallel.sizes and with_context > parallel.sizes["dp"]:
            parallel.sizes.setdefault("cp", with_context // parallel.sizes["dp"])
    arguments = json_object(metadata.get("distributed_args"))
    parallel.sizes |= {
        short: size
        for short, key in SIZE_KEYS.items()
        if (size := whole_number(arguments.get(key), LARGEST_ID))
    }
    return parallel


def peers_code(ranks: Iterable[int]) -> int:
    """A number that stands for a set of ranks, the same in every process."""
    return hash(tuple(sorted(ranks)))


def json_object(value: object) -> dict[str, object]:
    """The value if it is a JSON object, or text that holds one, as `add_metadata` makes of it."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {}
    return value if isinstance(value, dict) else {}
