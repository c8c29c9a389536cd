"""A run's configuration: each capture's settings as text, and their merging over ranks.

Values are still unmasked here. `load_run` masks them, whatever their source.
"""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from mstxan.collect.parallel import SIZE_KEYS, Parallel, json_object
from mstxan.model.settings import UNSET, Setting
from mstxan.model.table import encodable
from mstxan.model.training import Training

SECTIONS = ("versions", "profiler", "parallel", "environment", "training", "metadata")
Entry = tuple[str, str, str]
"""A section, a key and a value."""

# These differ between ranks by their nature, so they would bury the differences that matter.
_PER_RANK = ("rank", "local_rank", "trace_id", "RANK", "LOCAL_RANK")
# The Trainer puts the host and the time into this argument by default.
_NAMED_AFTER_HOST = "logging_dir"
_IN_OTHER_SECTIONS = ("distributed_args", "parallel_group_info", "ENV_VARIABLES")
_LONGEST_VALUE = 4_096
_DEEPEST_KEY = 6
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


def capture_entries(
    info: Mapping[str, object],
    metadata: Mapping[str, object],
    versions: Mapping[str, str],
    parallel: Parallel,
) -> Iterator[Entry]:
    """The settings in a capture's `profiler_info.json`, its metadata and its export."""
    libraries = {key.removesuffix("_version"): info[key] for key in info if key.endswith("_version")}
    yield from entries("versions", {**libraries, **versions})

    for group in json_object(info.get("config")).values():
        options = {key.lstrip("_"): value for key, value in json_object(group).items()}
        yield from entries("profiler", options)

    sizes = {SIZE_KEYS[short]: size for short, size in parallel.sizes.items()}
    yield from entries("parallel", sizes | json_object(metadata.get("distributed_args")))
    yield from entries("environment", json_object(metadata.get("ENV_VARIABLES")))

    users_own = {key: value for key, value in metadata.items() if key not in _IN_OTHER_SECTIONS}
    yield from entries("metadata", users_own)


def entries(section: str, values: Mapping[str, object], prefix: str = "") -> Iterator[Entry]:
    """Nested objects become dotted keys, so that each value is judged, and compared, on its own."""
    for key, value in values.items():
        if key in _PER_RANK and not prefix:
            continue
        name = encodable(f"{prefix}{key}")
        nested = json_object(value)
        if nested and name.count(".") < _DEEPEST_KEY:
            yield from entries(section, nested, f"{name}.")
        else:
            yield section, name, _as_text(value)


def _as_text(value: object) -> str:
    text = encodable(value if isinstance(value, str) else _ENCODER.encode(value))
    if len(text) <= _LONGEST_VALUE:
        return text
    # The checksum keeps apart two values that differ only after the cut.
    return f"{text[:_LONGEST_VALUE]}… ({zlib.crc32(text.encode()):08x})"


def training_settings(training: Training, ranks: Iterable[int]) -> list[Setting]:
    """Training arguments belong to the whole job, unless the ranks' own logs disagree."""
    logged = [
        (rank, tuple(entries("training", arguments))) for rank, arguments in training.rank_arguments.items()
    ]
    disputed = {
        setting.key: setting
        for setting in with_unset(merge_settings(logged), metadata_read=())
        if setting.differs and setting.key != _NAMED_AFTER_HOST
    }
    shared = tuple(entry for entry in entries("training", training.arguments) if entry[1] not in disputed)
    return merge_settings(((rank, shared) for rank in ranks), earlier=disputed.values())


def merge_settings(
    per_rank: Iterable[tuple[int, tuple[Entry, ...]]], earlier: Iterable[Setting] = ()
) -> list[Setting]:
    """A setting for each key, from each rank's entries and from settings that were merged earlier."""
    # Most ranks have the same entries, which are then gone through once.
    alike: dict[tuple[Entry, ...], set[int]] = defaultdict(set)
    for rank, rank_entries in per_rank:
        alike[rank_entries].add(rank)

    found: dict[tuple[str, str], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for setting in earlier:
        for value, holders in setting.values.items():
            found[setting.section, setting.key][value].update(holders)
    for rank_entries, ranks in alike.items():
        for section, key, value in rank_entries:
            found[section, key][value].update(ranks)

    settings = [Setting(section, key, _commonest_first(values)) for (section, key), values in found.items()]
    return sorted(settings, key=lambda setting: SECTIONS.index(setting.section))


def with_unset(settings: Sequence[Setting], metadata_read: Collection[int]) -> list[Setting]:
    """Mark a key as unset on the ranks that recorded its section without it.

    The ranks in `metadata_read` count as having recorded their metadata, even if they have none.
    """
    recorded: dict[str, set[int]] = defaultdict(set, metadata=set(metadata_read))
    for setting in settings:
        recorded[setting.section].update(*setting.values.values())

    completed = []
    for setting in settings:
        lacking = recorded[setting.section].difference(*setting.values.values())
        # A version is never unset. Some exports just do not state it.
        if lacking and setting.section != "versions":
            unset = lacking.union(setting.values.get(UNSET, ()))
            setting = replace(setting, values=_commonest_first({**setting.values, UNSET: unset}))
        completed.append(setting)
    return completed


def with_unknown(settings: Iterable[Setting], ranks: set[int]) -> list[Setting]:
    """Name the ranks that have no value, so that a few ranks' setting is not taken for the whole job's."""
    return [
        replace(setting, unknown=sorted(ranks.difference(*setting.values.values()))) for setting in settings
    ]


def _commonest_first(values: Mapping[str, Collection[int]]) -> dict[str, list[int]]:
    order = sorted(values, key=lambda value: (-len(values[value]), min(values[value])))
    return {value: sorted(values[value]) for value in order}
