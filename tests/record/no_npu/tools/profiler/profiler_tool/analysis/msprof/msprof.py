"""torch_npu checks that CANN has this file."""
