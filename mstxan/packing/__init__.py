"""What padding costs and what packing would save. The public part is what a data collator needs."""

from mstxan.packing.positions import PackPositions, pack_positions

__all__ = ["PackPositions", "pack_positions"]
