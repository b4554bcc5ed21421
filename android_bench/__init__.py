"""Latency, peak memory and parity from a device, over adb."""
