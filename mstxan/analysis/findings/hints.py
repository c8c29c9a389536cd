"""What a marker's name suggests. The data can overrule all of these but COLLECTIVE."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from mstxan.model.table import Mask


def _words(whole: str, anywhere: str) -> re.Pattern[str]:
    """`whole` must stand as words, which `_`, digits and camelCase also part."""
    edge = "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    return re.compile(f"{edge}(?i:{whole})(?![a-z])|(?i:{anywhere})")


COLLECTIVE = re.compile(r"^(hccl|hcom_|nccl|gloo:|mpi:|c10d|record_param_comms)", re.IGNORECASE)
WAIT = _words(
    "wait(ing|s)?|sync|comms?|p2p|idle|a2a|bcast|bubble",
    "all.?reduce|all.?gather|reduce.?scatter|all.?(to|2).?all|broadcast|barrier|synchroni[sz]|communicat"
    "|send|recv|receive|等待|同步|通信|通讯|归约|规约|广播|发送|接收|屏障",
)
POINT_TO_POINT = _words("p2p", "send|recv|receive|发送|接收")
FORWARD = _words("fwd|fw", "forward|前向|正向")
BACKWARD = _words("bwd|bw", "backward|backprop|反向|后向")
MODEL_PART = _words("head|loss|mlp|attn|vit", "layer|block|embed|logit|attention|expert|coder|vision|层|损失")
INPUT = _words(
    "data(?!.?parallel)|io",
    "data.?load|data.?iter|(get|next|load|read|fetch).?(batch|data|sample)|batch.?gen|fetch|collate"
    "|数据|取数|读取",
)
CHORE = _words("log(ging|s)?|save|ckpt|gc|eval", "checkpoint|metric|保存|日志")
"""Host work that is no input, wherever it comes in a step."""


def matching(pattern: re.Pattern[str] | None, names: Sequence[str]) -> Mask:
    return np.array([bool(pattern and name and pattern.search(name)) for name in names], bool)
