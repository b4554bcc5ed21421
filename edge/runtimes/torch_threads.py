"""Torch's thread count. OpenMP's threads do not survive a fork, and a child that asked for them would wait for ever."""

import os

import torch

_PARENT = os.getpid()
os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def set_torch_threads(threads: int | None) -> None:
    if threads and os.getpid() == _PARENT:
        torch.set_num_threads(threads)
