"""What a marker's name suggests."""

from __future__ import annotations

import re


def _words(whole: str, anywhere: str) -> re.Pattern[str]:
    """`whole` must stand as words, which `_`, digits and camelCase also part."""
    edge = "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    return re.compile(f"{edge}(?i:{whole})(?![a-z])|(?i:{anywhere})")


WAIT = _words(
    "wait(ing|s)?|sync|comms?|p2p|idle|a2a|reduce|bcast|bubble",
    "all.?reduce|all.?gather|reduce.?scatter|all.?(to|2).?all|broadcast|barrier|synchroni[sz]|communicat"
    "|send|recv|receive|^hccl|^hcom_|^nccl|等待|同步|通信|通讯|归约|规约|广播|发送|接收|屏障",
)
POINT_TO_POINT = _words("p2p", "send|recv|receive|发送|接收")
EXPERTS = _words("moe", "expert|专家")
OPTIMIZER = _words("optim?|adamw?", "optimi[sz]|优化")
_PASS_WORDS = "fwd|fw|bwd|bw"
_PASS_STEMS = "forward|backward|backprop|前向|正向|反向|后向"
PASS = _words(_PASS_WORDS, _PASS_STEMS)
WHOLE_PHASE = _words(
    f"{_PASS_WORDS}|step|iter(ation)?|train|update|gen|log(ging|s)?|save|ckpt|gc|eval",
    f"{_PASS_STEMS}|optimi[sz]|checkpoint|metric|优化|保存|日志",
)
"""A whole pass or a task beside the model: neither the fetching of a batch, nor a layer with routed work."""
