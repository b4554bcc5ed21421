"""Losses, stroke tables and the training loop."""
