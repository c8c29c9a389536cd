"""Which absent ranks belong to a group that no capture lists.

Parallel groups cut a job evenly: each has so many ranks, a fixed stride apart.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence


def whole_groups(
    seen: Sequence[tuple[tuple[int, ...], int]], captured: Collection[int], job_size: int
) -> list[range]:
    """Each group's ranks, or none. `seen` has its captured ranks in order, and its size or 0."""
    cuts = _even_cuts(job_size)
    absent = job_size - len(captured)
    candidates = []
    for ranks, size in seen:
        lengths = [size] if size else range(len(ranks), len(ranks) + absent + 1)
        around = [_group_around(ranks[0], stride, length) for stride, length in cuts if length in lengths]
        candidates.append([group for group in around if _captured_of(group, captured) == ranks])

    # Of several cuts, a group takes the one that its siblings leave no doubt about.
    certain = {(groups[0].step, len(groups[0])) for groups in candidates if len(groups) == 1}
    likely = [[group for group in groups if (group.step, len(group)) in certain] for groups in candidates]
    return [groups[0] if len(groups) == 1 else range(0) for groups in likely]


def _even_cuts(job_size: int) -> list[tuple[int, int]]:
    """Each one's stride, and the length of its groups."""
    divisors = [divisor for divisor in range(1, job_size + 1) if not job_size % divisor]
    pairs = [(stride, length) for stride in divisors for length in divisors[1:]]
    return [(stride, length) for stride, length in pairs if not job_size % (stride * length)]


def _group_around(rank: int, stride: int, length: int) -> range:
    first = rank - rank // stride % length * stride
    return range(first, first + length * stride, stride)


def _captured_of(group: range, captured: Collection[int]) -> tuple[int, ...]:
    return tuple(rank for rank in group if rank in captured)
