"""From raw messages to the names that results are grouped by."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from mstxan.model.messages import Meaning, collective_name, parse_message
from mstxan.model.run import COMMUNICATION
from mstxan.model.table import MISSING, Strings, renumbered
from mstxan.spans.span_table import SpanOptions, Spans


class Namer:
    def __init__(self, strings: Strings, group_labels: Mapping[str, str], options: SpanOptions) -> None:
        self._strings = strings
        self._group_labels = group_labels
        self._renames = options.renames

    def name_markers(self, spans: Spans) -> Spans:
        """The spans with the name, domain, group and elements that their messages give."""
        strings = self._strings
        messages, message_of_span = renumbered(spans.message)
        meanings = [parse_message(strings.texts[code]) for code in messages.tolist()]
        names = strings.codes([self._name(meaning) for meaning in meanings])
        groups = np.array([self._group_code(meaning) for meaning in meanings], np.int64)
        elements = np.array([meaning.elements for meaning in meanings], np.int64)
        is_collective = np.array([meaning.is_collective for meaning in meanings], bool)

        default_domain = strings.code("default")
        domain = np.where(spans.domain > 0, spans.domain, default_domain)
        # Before 7.0.0 there were no domains, and collectives could be told only by their message.
        domain[is_collective[message_of_span] & (domain == default_domain)] = strings.code(COMMUNICATION)
        return replace(
            spans,
            name=names[message_of_span],
            domain=domain,
            group=groups[message_of_span],
            elements=elements[message_of_span],
        )

    def name_collectives(self, spans: Spans) -> Spans:
        """Exported collectives, named as their markers would have been."""
        texts = self._strings.texts
        operations = [collective_name(texts[message]) for message in spans.message.tolist()]
        groups = spans.group.clip(min=0).tolist()  # A MISSING group reads as the empty text.

        @cache
        def name(operation: str, group: int) -> str:
            return self._name(Meaning(operation, is_collective=True, group=texts[group]))

        names = list(map(name, operations, groups))
        return replace(
            spans,
            name=self._strings.codes(names),
            domain=np.full(len(spans), self._strings.code(COMMUNICATION)),
            group=np.where(spans.group > 0, spans.group, MISSING),
        )

    def _group_code(self, meaning: Meaning) -> int:
        return self._strings.code(meaning.group) if meaning.group else MISSING

    def _name(self, meaning: Meaning) -> str:
        """The name with its group's label, as in `HcclAllreduce[tp]`, after the first rename that fits."""
        label = self._group_labels.get(meaning.group)
        name = f"{meaning.name}[{label}]" if label else meaning.name
        for pattern, replacement in self._renames:
            if match := pattern.search(name):
                name = match.expand(replacement)
                break
        return name or "(unnamed)"
