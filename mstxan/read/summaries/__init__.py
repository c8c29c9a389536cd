"""The profiler's summary tables, which people share when the raw export is too big."""
