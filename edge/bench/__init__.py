"""Latency and peak memory, and their comparison with an earlier run."""
