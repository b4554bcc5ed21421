"""Prove that an artifact computes what the server model computes."""
