"""What the name of a marker or an operator says about it."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache

INPUT = re.compile(
    r"(?<!meta)data.?(load|iter|fetch|prep|read|wait|pipeline|time)"
    # `target_batch`, `offload_data` and `get_batch_logps` compute or copy.
    r"|(?<![a-z])(get|next|load|read|(pre)?fetch|prepare).?(next.?)?(batch|data|sample|inputs?$)"
    r"(?!.?(logp|loss|size|metric|parallel))"
    r"|batch.?(generator|load|fetch)|collate|(^|/|::)(data|input|io|fetch)$"
    r"|数据(加载|读取|准备|预处理)|(加载|读取|准备|取)数|^数据$",
    re.IGNORECASE,
)
"""Fetching a batch."""

BACKWARD = re.compile(r"backward|backprop|(?<![a-z])bwd?(?![a-z])|反向|后向", re.IGNORECASE)

CHECKPOINT = re.compile(
    r"(save|saving|write|dump).?(checkpoint|ckpt|model|state)|(checkpoint|ckpt).?(save|write)"
    r"|(^|/|::)(save|ckpt|checkpoint)$|保存",
    re.IGNORECASE,
)
"""Saving a checkpoint. Activation checkpointing, which recomputes, is not meant."""

WAITS = re.compile(
    r"^(hccl|hcom_|nccl|gloo:|mpi:|_?c10d|record_param_comms|FSDP::)"
    r"|(?<![a-z])(wait(ing|s)?|sync|comms?|p2p|a2a|bcast)(?![a-z])"
    r"|all.?reduce|all.?gather|reduce.?scatter|all.?(to|2).?all|barrier|synchroni[sz]|communicat"
    r"|send|recv|receive|等待|同步|通信|通讯",
    re.IGNORECASE,
)
"""Issues communication or waits for it, and so is no evidence of work beside a collective."""


@cache
def matcher(pattern: re.Pattern[str]) -> Callable[[str], bool]:
    """Whether a name matches. It remembers its answers, as every rank has the same names."""
    return lru_cache(maxsize=16_384)(lambda name: bool(pattern.search(name)))
