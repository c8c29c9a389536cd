"""Pipeline stages from parallel sizes, in Megatron's default order, where the stage varies slowest."""

from __future__ import annotations

import math
from collections.abc import Mapping

from mstxan.errors import MstxanError
from mstxan.model.run import Run
from mstxan.text import Message


def ranks_per_stage(sizes: Mapping[str, int]) -> int | None:
    if "pp" in sizes and "world" in sizes:
        return sizes["world"] // sizes["pp"] or None
    if "dp" in sizes and ("pp" in sizes or "tp" in sizes):
        return sizes["dp"] * sizes.get("tp", 1) * sizes.get("cp", 1)
    return None


def apply_layout(run: Run, given: Mapping[str, int]) -> None:
    """Sizes that the user gave replace those of the captures."""
    if not given:
        return
    world = max(run.layout.get("world", 0), run.highest_rank + 1)
    product = math.prod(given.values())
    if len(given) == 3 and product >= run.highest_rank + 1:
        world = product
    if world % product:
        sizes = " ".join(f"--{key} {size}" for key, size in given.items())
        raise MstxanError(Message("options.layout", sizes=sizes, world=world))
    if "pp" in given or len(given) == 2:
        stages = given.get("pp") or world // product
        run.members["stage"] = run.members["rank"] // (world // stages)
        run.layout = {"pp": stages, "world": world}
    run.layout |= given
