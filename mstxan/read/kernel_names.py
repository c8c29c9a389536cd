"""What a kernel's name says: which operator it runs, and whether it communicates."""

from __future__ import annotations

import re

from mstxan.model.messages import SERIAL_NUMBERS

ASCEND_COPIES = ("MEMCPY_ASYNC", "MEMSET_ASYNC", "MEMSET")
"""The tasks that copy or fill memory for the framework."""

_RETURN_TYPE = re.compile(r"^(void|std::enable_if<.*?>::type) ")
_GPU_COMMUNICATION = re.compile(
    # NCCL and RCCL, and the libraries that run inside them.
    r"^(nccl|rccl|msccl|oneccl)"
    # Serving engines' own collectives. A bare `reduce_kernel` is a sum within one device.
    r"|all_?reduce|all_?gather|reduce_?scatter|all_?(to|2)_?all|cross_device_reduce|quick_?reduce|nvshmem"
    # DeepEP, whose other kernels only work out the layout of the tokens.
    r"|(intra|inter)node(_ll)?::(dispatch|combine|(cached_)?notify|barrier)",
    re.IGNORECASE,
)
_FUSED_WITH_COMPUTE = re.compile(r"gemm|matmul", re.IGNORECASE)
_ASCEND_COMMUNICATION = re.compile(r"^hcom_|Ai(cpu|v)Kernel(_\d+)*$", re.IGNORECASE)

_MINDSPORE_NODE = re.compile(r"(?:.*/)?(\w+)-op\d+")
_COMPILED_BINARY = re.compile(r"([A-Za-z0-9]+)_(?:\w*[0-9a-f]{32}|\w*high_(?:performance|precision))")
_ENDS_IN_OP_TYPE = re.compile(r"(aclnn\w+|trans|[A-Z][A-Za-z0-9]*\d)_([A-Z][A-Za-z0-9]*)")
_NUMBERED_OP_TYPE = re.compile(r"([A-Z][A-Za-z0-9]*?(?:V\d|[a-z]|\dD))\d+")


def gpu_operator(kernel: str) -> str:
    """The kernel's name without its return type, parameter list and serial number."""
    name = kernel.replace("(anonymous namespace)::", "").removesuffix(" [clone .kd]").removesuffix(".kd")
    name = _RETURN_TYPE.sub("", _without_parameters(name))
    return SERIAL_NUMBERS.sub("", name) or kernel


def is_gpu_communication(kernel: str) -> bool:
    """Whether a GPU kernel moves data between devices. One that also multiplies matrices is compute."""
    # Template arguments and parameters may name anything, so only the function's own name counts.
    function = gpu_operator(kernel).partition("<")[0]
    return bool(_GPU_COMMUNICATION.search(function)) and not _FUSED_WITH_COMPUTE.search(function)


def ascend_operator(kernel: str) -> str:
    """The op type in a name such as `aclnnMm_MatMulCommon_MatMulV2`, `trans_TransData_9` or `Conv2D1`."""
    name = SERIAL_NUMBERS.sub("", kernel)
    if match := _ENDS_IN_OP_TYPE.fullmatch(name):
        return match[2]
    match = _MINDSPORE_NODE.match(name) or _COMPILED_BINARY.match(name) or _NUMBERED_OP_TYPE.fullmatch(name)
    return match[1] if match else name or kernel


def is_ascend_communication(kernel: str) -> bool:
    """Whether an NPU task only drives a collective, which the capture lists as one of its own."""
    return bool(_ASCEND_COMMUNICATION.search(kernel))


def _without_parameters(name: str) -> str:
    """Drops the parenthesis that ends a C++ signature. In `Memcpy HtoD (Pinned -> Device)` it is no list."""
    if not name.endswith(")"):
        return name
    depth = 0
    for position in range(len(name) - 1, 0, -1):
        depth += (name[position] == ")") - (name[position] == "(")
        if depth == 0:
            return name if name[position - 1] == " " else name[:position]
    return name
