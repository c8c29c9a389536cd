"""The stages and groups that follow from a job's parallel sizes and the order in which it numbers ranks."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence

from mstxan.collect.parallel import peers_code
from mstxan.errors import MstxanError
from mstxan.model.table import MISSING
from mstxan.text import Message

MEGATRON_ORDER = ("tp", "cp", "ep", "dp", "pp")
"""The dimension that varies fastest comes first."""
FACTORS = ("tp", "cp", "dp", "pp")
"""The sizes whose product is the world size. Expert parallelism reuses ranks, so it is none of them."""
_GROUP_DIMENSIONS = {
    "tp": ("tp",),
    "cp": ("cp",),
    "ep": ("ep",),
    "dp": ("ep", "dp"),
    "dp_cp": ("cp", "ep", "dp"),
    "pp": ("pp",),
}


def parse_order(text: str) -> tuple[str, ...]:
    """An order such as `tp-pp-dp`, with the dimensions that it leaves out put in their usual places."""
    order = re.findall(r"\w+", text.lower().replace("_", "-"))
    if not order or len(set(order)) < len(order) or not set(order) <= set(MEGATRON_ORDER):
        raise MstxanError(Message("grouping.bad_order", given=text))
    if "tp" not in order:
        order.insert(0, "tp")
    if "cp" not in order:
        order.insert(order.index("tp") + 1, "cp")
    order += [dimension for dimension in ("dp", "pp") if dimension not in order]
    if "ep" not in order:
        order.insert(order.index("dp"), "ep")
    return tuple(order)


def product_of(sizes: Mapping[str, int]) -> int:
    return math.prod(sizes.get(key, 1) for key in FACTORS)


def completed(sizes: Mapping[str, int]) -> dict[str, int]:
    """With the one size that the others leave open, if there is just one."""
    unknown = [key for key in ("tp", "dp", "pp") if key not in sizes]
    world, product = sizes.get("world"), product_of(sizes)
    if world is None:
        return dict(sizes) if unknown else {**sizes, "world": product}
    if world == product:
        return dict.fromkeys(unknown, 1) | dict(sizes)
    if len(unknown) == 1 and world % product == 0:
        return {**sizes, unknown[0]: world // product}
    return dict(sizes)


class RankGrid:
    """Answers only what the sizes settle: `tp` alone gives tensor groups, but no stages."""

    def __init__(self, sizes: Mapping[str, int], order: Sequence[str] = MEGATRON_ORDER) -> None:
        known = {"cp": 1, "ep": 1} | completed(sizes)
        world = known.pop("world", None)
        experts = known["ep"]
        # Experts are spread over data-parallel ranks. Where they span more, their place is not settled here.
        if "dp" in known and known["dp"] % experts == 0:
            known["dp"] //= experts
        else:
            known["ep"] = 1
        self._sizes = known
        self._strides: dict[str, int] = {}
        stride = 1
        for dimension in order:
            self._strides[dimension] = stride
            if dimension not in known:
                break
            stride *= known[dimension]
        slowest = order[-1]
        if world and slowest in known and world % known[slowest] == 0:
            self._strides[slowest] = world // known[slowest]
        if world and world % product_of(sizes):
            self._strides = {key: self._strides[key] for key in self._strides.keys() & {slowest}}
        if experts > known["ep"]:
            self._spread_experts(experts)
        self._codes: dict[tuple[str, int], int] = {}

    def _spread_experts(self, experts: int) -> None:
        """Experts that outnumber the data-parallel ranks take in context ranks, and then tensor ranks."""
        stage_size, tensor_size = self._strides.get("pp", 0), self._sizes.get("tp", 0)
        for stride in (tensor_size, 1):
            if stage_size and stride and stage_size % (stride * experts) == 0:
                self._sizes["wide_ep"], self._strides["wide_ep"] = experts, stride
                return

    def stage(self, rank: int) -> int:
        if self._sizes.get("pp") == 1:
            return 0
        if "pp" not in self._strides or "pp" not in self._sizes:
            # Without a world size, the ranks of one stage may still be known.
            return rank // self._strides["pp"] if "pp" in self._strides else MISSING
        return self._position(rank, "pp")

    def groups(self, rank: int) -> list[tuple[str, int]]:
        """Each group of several ranks that the rank is in, as its label and its `peers_code`."""
        found = []
        for label, dimensions in _GROUP_DIMENSIONS.items():
            if label == "ep" and "wide_ep" in self._sizes:
                dimensions = ("wide_ep",)
            if label == "dp_cp" and self._sizes["cp"] == 1:
                continue
            settled = all(key in self._sizes and key in self._strides for key in dimensions)
            if settled and math.prod(self._sizes[key] for key in dimensions) > 1:
                found.append((label, self._code(rank, label, dimensions)))
        return found

    def _position(self, rank: int, dimension: str) -> int:
        return rank // self._strides[dimension] % self._sizes[dimension]

    def _code(self, rank: int, label: str, dimensions: Sequence[str]) -> int:
        first = rank - sum(self._position(rank, key) * self._strides[key] for key in dimensions)
        if (label, first) not in self._codes:
            offsets = [
                range(0, self._sizes[key] * self._strides[key], self._strides[key]) for key in dimensions
            ]
            self._codes[label, first] = peers_code(first + sum(each) for each in itertools.product(*offsets))
        return self._codes[label, first]
