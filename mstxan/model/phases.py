"""The kinds of iteration that a serving engine runs, and how its annotations spell them."""

from __future__ import annotations

import re
from enum import IntEnum


class Phase(IntEnum):
    """Its lower-case name is what users see."""

    PREFILL = 0
    DECODE = 1
    MIXED = 2
    """Prompts and generated tokens in one batch."""
    IDLE = 3
    """The rank has no request of its own, but may take part in its peers' collectives."""
    ITERATION = 4
    """The annotation does not say."""


_COUNTED_REQUESTS = (
    # vLLM: `execute_context_1(888)_generation_0(0)`, perhaps with the tokens first.
    re.compile(r"execute_(?:\d+_)?context_(\d+)(?:\([^()]*\))?_generation_(\d+).*"),
    # vLLM in 2025.
    re.compile(r"execute_new_(\d+)_cached_(\d+)"),
)
_NAMED_MODE = re.compile(r"step\[\s*([A-Za-z_][^\]]*)\]|((?:prefill|decode)\[.*\])", re.IGNORECASE)
"""SGLang's `step[DECODE bs=32]`, and `decode[bs=32]` of engines that follow it."""
_WORDS = (
    # Speculative decoding extends its draft, which is no prefill.
    (Phase.DECODE, "draft|verify"),
    (Phase.MIXED, "mixed"),
    (Phase.PREFILL, "prefill|extend"),
    (Phase.DECODE, "decode|decoding"),
)
_WORD_PATTERNS = [(phase, re.compile(rf"(?<![a-z])({words})(?![a-z])")) for phase, words in _WORDS]
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def engine_phase(name: str) -> Phase | None:
    """None unless it is the annotation that a known engine puts around an iteration."""
    for pattern in _COUNTED_REQUESTS:
        if match := pattern.fullmatch(name):
            has_prompts, has_generation = (bool(count.strip("0")) for count in match.groups())
            if has_prompts:
                return Phase.MIXED if has_generation else Phase.PREFILL
            return Phase.DECODE if has_generation else Phase.IDLE
    if match := _NAMED_MODE.fullmatch(name):
        mode = match[1] or match[2]
        unnamed = Phase.IDLE if mode.upper().startswith("IDLE") else Phase.ITERATION
        return unnamed if (phase := phase_in_words(mode)) is None else phase
    return None


def phase_in_words(name: str) -> Phase | None:
    """From any name with such a word: `model_decode`, `PrefillBatch`."""
    words = _CAMEL_HUMP.sub(" ", name).lower()
    return next((phase for phase, pattern in _WORD_PATTERNS if pattern.search(words)), None)
