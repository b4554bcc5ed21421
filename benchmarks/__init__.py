"""Comparisons with peers, and the papers' tables. Not installed: run them from a checkout."""
