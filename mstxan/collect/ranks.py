"""Which worker each capture comes from: copies count once, and every worker gets a rank of its own."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from mstxan.collect.placed import (
    NUMBER,
    RESTART_NS,
    Folder,
    Placed,
    differ,
    grouped,
    natural,
    other_device,
    other_process,
    side_by_side,
    time_apart,
)
from mstxan.collect.sessions import RUN_WORD, SEPARATORS
from mstxan.read.formats import FORMATS

Worker = list[Placed]
"""The captures of one worker, in time order."""
_FORMAT_PREFERENCE = {entry.name: number for number, entry in enumerate(FORMATS)}


def without_copies(parts: Sequence[Placed]) -> tuple[list[Placed], list[Placed]]:
    """The captures to keep, and their copies: backups, archives, second exports and merged traces."""
    folder_sizes = Counter(placed.folder for placed in parts)

    def best_first(placed: Placed) -> tuple[object, ...]:
        outcome = placed.outcome
        damaged = bool(outcome.problems)
        preference = _FORMAT_PREFERENCE.get(outcome.format, len(FORMATS))
        archived = outcome.capture.root.archived
        # A copy's folder is seldom fuller than its original's, and its name is usually longer.
        folder = (-folder_sizes[placed.folder], len(placed.folder), len("".join(placed.folder)))
        return _is_merged(placed), damaged, preference, archived, folder

    # A copy starts when its original does, even if it was cut short.
    kept_by_start: dict[int, dict[int | None, list[Placed]]] = defaultdict(lambda: defaultdict(list))
    kept, copies = [], []
    own_files: list[Placed] = []
    for placed in sorted(parts, key=best_first):
        by_rank, rank = kept_by_start[placed.first_moment], placed.part.rank
        rivals = itertools.chain(*by_rank.values()) if rank is None else by_rank[rank] + by_rank[None]
        repeats_own_file = _is_merged(placed) and any(_was_merged_from(placed, own) for own in own_files)
        if repeats_own_file or any(_is_copy(placed, rival) for rival in rivals):
            copies.append(placed)
            continue
        by_rank[rank].append(placed)
        kept.append(placed)
        if not _is_merged(placed):
            own_files.append(placed)
    return kept, copies


def _is_merged(placed: Placed) -> bool:
    return placed.outcome.capture.merged or len(placed.outcome.parts) > 1


def _was_merged_from(placed: Placed, own: Placed) -> bool:
    """A merger may relabel ranks, renumber processes, round times, or give all ranks one base time."""
    one, other = placed.outcome, own.outcome
    if one.fingerprint == other.fingerprint and not differ(placed.part.rank, own.part.rank):
        return True
    at_once = time_apart(placed, own) < 0
    if one.process is not None and one.process == other.process:
        same_steps = placed.folder == own.folder and bool(placed.recorded_steps & own.recorded_steps)
        return (at_once or same_steps) and not differ(placed.part.device, own.part.device)
    same_device = placed.part.device is not None and not other_device(placed, own)
    return at_once and same_device and not differ(placed.part.rank, own.part.rank)


def _is_copy(placed: Placed, original: Placed) -> bool:
    one, other = placed.outcome, original.outcome
    if other_process(placed, original):
        return False
    if differ(placed.part.device, original.part.device) or differ(one.host_id, other.host_id):
        return False
    if placed.part.rank is None and original.part.rank is None:
        unidentified = one.process is None and one.capture.root != other.capture.root
        if differ(one.host, other.host) or unidentified:
            return False
    if one.fingerprint == other.fingerprint:
        return one.format != other.format or _same_durations(placed, original)
    is_cut_short = bool(one.problems) and placed.end <= original.end
    return is_cut_short and placed.recorded_steps <= original.recorded_steps


def _same_durations(one: Placed, other: Placed) -> bool:
    return bool(np.isclose(sum(one.work.values()), sum(other.work.values()), rtol=1e-12, atol=0))


def give_own_ranks(parts: Sequence[Placed], taken: set[int]) -> list[int]:
    """Captures without a rank get the lowest free ones, by host and device. Returns those."""
    for placed in parts:
        if placed.part.rank is not None:
            placed.own_rank = placed.part.rank
    taken = taken | {placed.own_rank for placed in parts}
    free = (rank for rank in itertools.count() if rank not in taken)
    rankless = sorted((p for p in parts if p.part.rank is None), key=lambda placed: placed.start)
    workers = [
        worker for captures in grouped(rankless, _location).values() for worker in _one_at_a_time(captures)
    ]
    given = []
    for worker in _across_runs(sorted(workers, key=_rankless_order)):
        given.append(next(free))
        for placed in worker:
            placed.own_rank = given[-1]
    return given


def _has_address(placed: Placed) -> bool:
    return placed.part.device is not None and bool(placed.outcome.host or placed.outcome.host_id)


def _location(placed: Placed) -> tuple[object, ...]:
    """What the captures of one worker have in common, if they have no rank."""
    outcome, device = placed.outcome, placed.part.device
    if _has_address(placed):
        return outcome.host, outcome.host_id, device
    if outcome.process is not None:
        return outcome.host, outcome.host_id, device, outcome.process
    return (placed.folder, device) if device is not None else (outcome.path,)


def _one_at_a_time(captures: Sequence[Placed]) -> list[Worker]:
    """Two processes that ran at once are two workers, even if containers make their devices look alike."""
    workers: list[Worker] = []
    for placed in captures:
        for worker in workers:
            last = worker[-1]
            # Containers repeat process ids too. Without a host, only the folder tells them apart.
            same_host = bool(placed.outcome.host or placed.outcome.host_id) or placed.folder == last.folder
            if time_apart(last, placed) >= 0 or (same_host and not other_process(last, placed)):
                worker.append(placed)
                break
        else:
            workers.append([placed])
    return workers


def _across_runs(workers: Sequence[Worker]) -> list[Worker]:
    """Workers known only by their process get new ids in each run, so they are matched in order."""
    by_folder: dict[Folder, list[Worker]] = defaultdict(list)
    for worker in workers:
        if not _has_address(worker[0]):
            by_folder[worker[0].folder].append(worker)
    in_time_order = sorted(by_folder.values(), key=lambda inside: inside[0][0].start)
    joined = set()
    for later in in_time_order[1:]:
        for first, worker in zip(in_time_order[0], later, strict=False):
            if _is_later_run(first[-1], worker[0]):
                first += worker
                joined.add(worker[0])
    return [worker for worker in workers if worker[0] not in joined]


def _is_later_run(earlier: Placed, placed: Placed) -> bool:
    if differ(earlier.outcome.host, placed.outcome.host) or differ(earlier.part.device, placed.part.device):
        return False
    names = (name.lower() for name in set(placed.folder) - set(earlier.folder))
    named_as_run = any(RUN_WORD.search(NUMBER.split(name)[0].rstrip(SEPARATORS)) for name in names)
    return time_apart(earlier, placed) > (0 if named_as_run else RESTART_NS)


def _rankless_order(worker: Worker) -> tuple[object, ...]:
    outcome, device = worker[0].outcome, worker[0].part.device
    host = outcome.host or ("" if outcome.host_id else "/".join(worker[0].folder))
    device = -1 if device is None else device
    return natural(host), outcome.host_id, device, outcome.process or -1, natural(outcome.path)


def give_replicas(role: Sequence[Placed], forced: bool) -> int:
    """Tell apart the workers of one role that have the same rank. Returns the number of replicas.

    With `forced`, captures from different sessions, processes or devices are always different workers.
    """
    in_time_order = sorted(role, key=lambda placed: placed.start)
    by_rank = grouped(in_time_order, lambda placed: placed.own_rank)
    workers_by_rank = [_workers(by_rank[rank], forced) for rank in sorted(by_rank)]
    count = max(map(len, workers_by_rank))
    if count == 1:
        return 1
    replicas: list[list[Placed]] = [[] for _ in range(count)]
    # Ranks that every replica has come first, so that the others have something to be matched with.
    for workers in sorted(workers_by_rank, key=len, reverse=True):
        free = list(range(count))
        for worker in _in_replica_order(workers):
            if len(workers) == count:
                number = free[0]
            else:
                number = max(free, key=lambda candidate: _kinship(worker[0], replicas[candidate]))
            free.remove(number)
            replicas[number].append(worker[0])
            for placed in worker:
                placed.replica = number
    return count


def _workers(captures: Sequence[Placed], forced: bool) -> list[Worker]:
    def process_of(placed: Placed) -> tuple[object, ...]:
        outcome = placed.outcome
        session = placed.session if forced else 0
        return session, outcome.host, outcome.host_id, placed.part.device, outcome.process

    processes = list(grouped(captures, process_of).values())
    if forced:
        return processes
    workers: list[Worker] = []
    for process in processes:
        # A process continues an earlier worker if the job was restarted, most likely on the same device.
        possible = [
            worker
            for worker in workers
            if not any(itertools.starmap(side_by_side, itertools.product(worker, process)))
        ]
        on_same_device = [worker for worker in possible if not other_device(worker[-1], process[0])]
        if possible:
            (on_same_device or possible)[0].extend(process)
        else:
            workers.append(process)
    return workers


def _in_replica_order(workers: Sequence[Worker]) -> list[Worker]:
    """By folder if each has its own, and otherwise by host and device."""
    folders = [folder for worker in workers for folder in {placed.folder for placed in worker}]
    has_own_folders = len(folders) == len(set(folders))

    def order(worker: Worker) -> tuple[object, ...]:
        folder = min(natural("/".join(placed.folder)) for placed in worker) if has_own_folders else ()
        return folder, _rankless_order(worker)

    return sorted(workers, key=order)


def _kinship(placed: Placed, replica: Sequence[Placed]) -> tuple[bool, ...]:
    """How well a worker fits among a replica's other ranks: by folder, by host, and by counting devices."""

    def first_device(worker: Placed) -> int:
        return (worker.part.device or 0) - worker.own_rank

    return max(
        (
            placed.folder == other.folder,
            placed.outcome.host == other.outcome.host,
            first_device(placed) == first_device(other),
        )
        for other in replica
    )
