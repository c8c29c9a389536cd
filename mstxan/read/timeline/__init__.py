"""Chrome-format JSON traces, from Ascend tools and from PyTorch."""
