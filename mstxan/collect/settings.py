"""A capture's configuration: every setting as masked text."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping

from mstxan.collect.parallel import SIZE_KEYS, Parallel, json_object
from mstxan.model.run import Setting
from mstxan.model.secrets import MASK, is_secret, masked_text
from mstxan.model.table import encodable

SECTIONS = ("versions", "profiler", "parallel", "environment", "training", "metadata")
Entry = tuple[str, str, str]
# These differ between ranks by their nature, so they would bury the differences that matter.
_PER_RANK = ("rank", "local_rank", "trace_id", "RANK", "LOCAL_RANK")
_LONGEST_VALUE = 4_096
_DEEPEST_KEY = 6


def capture_entries(
    info: Mapping[str, object],
    metadata: Mapping[str, object],
    versions: Mapping[str, str],
    parallel: Parallel,
) -> Iterator[Entry]:
    named = {key.removesuffix("_version"): value for key, value in info.items() if key.endswith("_version")}
    yield from entries("versions", {**named, **versions})
    for part in json_object(info.get("config")).values():
        yield from entries("profiler", {key.lstrip("_"): value for key, value in json_object(part).items()})
    arguments = json_object(metadata.get("distributed_args"))
    yield from entries(
        "parallel", {SIZE_KEYS[short]: size for short, size in parallel.sizes.items()} | arguments
    )
    yield from entries("environment", json_object(metadata.get("ENV_VARIABLES")))
    shown_above = ("distributed_args", "parallel_group_info", "ENV_VARIABLES")
    yield from entries("metadata", {key: value for key, value in metadata.items() if key not in shown_above})


def entries(section: str, values: Mapping[str, object], prefix: str = "") -> Iterator[Entry]:
    """Nested objects become dotted keys, so that each secret is masked and each difference shows."""
    for key, value in values.items():
        if key in _PER_RANK and not prefix:
            continue
        name = encodable(f"{prefix}{key}")
        if is_secret(str(key)) and value not in (None, "", True, False):
            yield section, name, MASK
        elif (inner := json_object(value)) and name.count(".") < _DEEPEST_KEY:
            yield from entries(section, inner, f"{name}.")
        else:
            text = (
                value
                if isinstance(value, str)
                else json.dumps(_without_secrets(value), ensure_ascii=False, default=str)
            )
            yield (
                section,
                name,
                encodable(masked_text(text[:_LONGEST_VALUE])) + "…" * (len(text) > _LONGEST_VALUE),
            )


def _without_secrets(value: object) -> object:
    if isinstance(value, dict):
        return {key: MASK if is_secret(str(key)) else _without_secrets(inner) for key, inner in value.items()}
    if isinstance(value, list):
        # In a command line, the secret follows its flag.
        flags = [
            isinstance(item, str) and item.startswith("--") and "=" not in item and is_secret(item)
            for item in value
        ]
        return [
            MASK if hidden else _without_secrets(item)
            for hidden, item in zip([False, *flags], value, strict=False)
        ]
    return value


def merge_settings(per_rank: Iterable[tuple[int, tuple[Entry, ...]]]) -> list[Setting]:
    """An environment variable that only some ranks have is blank on the others."""
    alike: dict[tuple[Entry, ...], set[int]] = {}
    for rank, rank_entries in per_rank:
        alike.setdefault(rank_entries, set()).add(rank)
    found: dict[tuple[str, str], dict[str, set[int]]] = {}
    with_section: dict[str, set[int]] = {}
    for rank_entries, ranks in alike.items():
        for section, key, value in rank_entries:
            found.setdefault((section, key), {}).setdefault(value, set()).update(ranks)
            with_section.setdefault(section, set()).update(ranks)
    settings = []
    for (section, key), values in sorted(found.items(), key=lambda item: SECTIONS.index(item[0][0])):
        if section == "environment" and (unset := with_section[section].difference(*values.values())):
            values.setdefault("", set()).update(unset)
        commonest = sorted(values.items(), key=lambda item: (-len(item[1]), min(item[1])))
        settings.append(Setting(section, key, {value: sorted(ranks) for value, ranks in commonest}))
    return settings
