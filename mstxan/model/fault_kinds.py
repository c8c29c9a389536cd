"""The faults that a simulated job can be given. Each but `slow_link` is also the kind of its finding."""

FAULT_KINDS = (
    "slow_device",
    "slow_host",
    "slow_rank",
    "dataloader_stall",
    "stage_imbalance",
    "data_imbalance",
    "gc_pause",
    "slow_collective",
    "slow_link",
    "load_imbalance",
    "stall",
    "step_change",
    "late_peer",
)
