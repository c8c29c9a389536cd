"""Who is slow, why, and what it costs. Start at `diagnosis`."""
