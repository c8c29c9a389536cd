"""From raw messages to the names that results are grouped by."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mstxan.model.messages import Meaning, collective_name, parse_message
from mstxan.model.run import COMMUNICATION
from mstxan.model.table import MISSING, Strings
from mstxan.spans.table import SpanOptions, Spans


class Namer:
    def __init__(self, strings: Strings, group_labels: Mapping[str, str], options: SpanOptions) -> None:
        self._strings = strings
        self._labels = group_labels
        self._renames = options.renames

    def name_markers(self, spans: Spans) -> Spans:
        """Fill in name, domain, group and elements from each message."""
        strings = self._strings
        messages, row = np.unique(spans.message, return_inverse=True)
        meanings = [parse_message(strings.texts[code]) for code in messages.tolist()]
        spans.name = strings.codes([self._name(meaning) for meaning in meanings])[row]
        spans.group = np.array([strings.code(m.group) if m.group else MISSING for m in meanings], np.int64)[
            row
        ]
        spans.elements = np.array([meaning.elements for meaning in meanings], np.int64)[row]
        spans.domain = np.where(spans.domain > 0, spans.domain, strings.code("default"))
        # Before 7.0.0 there were no domains, and collectives could be told only by their message.
        is_collective = np.array([meaning.is_collective for meaning in meanings], bool)[row]
        spans.domain[is_collective & (spans.domain == strings.code("default"))] = strings.code(COMMUNICATION)
        return spans

    def name_collectives(self, spans: Spans) -> Spans:
        """Name exported collectives as their markers would have been."""
        texts = self._strings.texts
        # Each call has an exported name of its own, so there is nothing to gain by grouping them.
        calls = zip(spans.message.tolist(), spans.group.clip(min=0).tolist(), strict=True)
        meanings = [Meaning(collective_name(texts[message]), True, texts[group]) for message, group in calls]
        spans.name = self._strings.codes([self._name(meaning) for meaning in meanings])
        spans.domain = np.full(len(spans), self._strings.code(COMMUNICATION))
        spans.group = np.where(spans.group > 0, spans.group, MISSING)
        return spans

    def _name(self, meaning: Meaning) -> str:
        label = self._labels.get(meaning.group)
        name = f"{meaning.name}[{label}]" if label else meaning.name
        for pattern, replacement in self._renames:
            if match := pattern.search(name):
                name = match.expand(replacement)
                break
        return name or "(unnamed)"
