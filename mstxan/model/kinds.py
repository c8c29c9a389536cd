"""The causes of slowness that a finding can name, and that a simulated job can be given."""

FAULT_KINDS = (
    "slow_device",
    "slow_host",
    "slow_rank",
    "dataloader_stall",
    "stage_imbalance",
    "data_imbalance",
    "gc_pause",
    "slow_collective",
)
