"""Weights that depend only on their names and shapes, so that a fixture need not store them."""

import zlib

import numpy as np
import torch


def seeded_weight(name, shape):
    random = np.random.RandomState(zlib.crc32(name.encode()))  # NumPy never changes this generator's numbers
    if len(shape) > 1:
        return torch.tensor(random.normal(0, np.prod(shape[1:]) ** -0.5, shape), dtype=torch.float32)
    is_scale = name.endswith(("weight", "running_var", "a_2"))
    return torch.tensor(random.uniform(*(0.5, 0.9) if is_scale else (-0.2, 0.2), shape), dtype=torch.float32)


def seeded_weights(shapes):
    return {name: seeded_weight(name, shape) for name, shape in shapes.items()}
