"""Cuts a stage's runs of ordinary operators into kernels, the same ones on each of its ranks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mstxan.model.table import Floats, Ints
from mstxan.simulate.stage import StageHistory

_CUBE = "AI_CORE"
_VECTOR = "AI_VECTOR_CORE"


@dataclass(frozen=True)
class OperatorType:
    framework_name: str
    cann_call: str
    op_type: str
    core: str
    weight: float
    """Its time against the other types'."""

    @property
    def kernel_name(self) -> str:
        return f"{self.cann_call}_{self.op_type}_{self.op_type}"


_MATMUL = OperatorType("aten::matmul", "aclnnMatmul", "MatMulV2", _CUBE, 6)
_ADD = OperatorType("aten::add", "aclnnAdd", "Add", _VECTOR, 0.5)
_BY_ACTIVITY = {
    "forward": [
        OperatorType("npu::npu_rms_norm", "aclnnRmsNorm", "RmsNorm", _VECTOR, 1),
        _MATMUL,
        OperatorType(
            "npu::npu_fusion_attention", "aclnnFlashAttentionScore", "FlashAttentionScore", _CUBE, 3
        ),
        _ADD,
    ],
    "backward": [
        OperatorType(
            "npu::npu_fusion_attention_grad",
            "aclnnFlashAttentionScoreGrad",
            "FlashAttentionScoreGrad",
            _CUBE,
            4,
        ),
        _MATMUL,
        OperatorType("npu::npu_rms_norm_backward", "aclnnRmsNormGrad", "RmsNormGrad", _VECTOR, 1),
        _ADD,
    ],
    "experts": [OperatorType("npu::npu_grouped_matmul", "aclnnGroupedMatmul", "GroupedMatmul", _CUBE, 1)],
    "optimizer": [OperatorType("npu::npu_apply_adam_w", "aclnnApplyAdamW", "ApplyAdamW", _VECTOR, 1)],
    "pair": [OperatorType("aten::sum", "aclnnReduceSum", "ReduceSum", _VECTOR, 1)],
}
OPERATOR_TYPES = list(dict.fromkeys(each for types in _BY_ACTIVITY.values() for each in types))


@dataclass(frozen=True)
class KernelPlan:
    """A row for each kernel."""

    run: Ints
    operator_type: Ints
    """An index of `OPERATOR_TYPES`."""
    offset: Floats
    """With `share`, the part of its run that it takes, from 0 to 1."""
    share: Floats


def plan_kernels(stage: StageHistory, wanted: int) -> KernelPlan:
    """Every run gets one kernel, and the rest go to the runs by their length."""
    work = stage.work.mean(axis=0)
    spare = max(wanted - len(work), 0)
    # Rounding the running total, rather than each share, makes the counts add up.
    spare_so_far = np.rint(work.cumsum() / work.sum() * spare).astype(np.int64)
    counts = 1 + np.diff(spare_so_far, prepend=0)
    run = np.repeat(np.arange(len(counts)), counts)

    operator_type = np.zeros(len(run), np.int64)
    for activity, types in _BY_ACTIVITY.items():
        is_of_activity = (np.array(stage.activities) == activity)[run]
        cycle = [OPERATOR_TYPES.index(each) for each in types]
        operator_type[is_of_activity] = np.resize(cycle, is_of_activity.sum())

    weight = np.array([each.weight for each in OPERATOR_TYPES], float)[operator_type]
    weight_before = weight.cumsum() - weight
    first_of_run = (counts.cumsum() - counts)[run]
    run_weight = np.bincount(run, weight)[run]
    offset = (weight_before - weight_before[first_of_run]) / run_weight
    return KernelPlan(run, operator_type, offset, weight / run_weight)
