"""Torch's threads. OpenMP's do not survive a fork, and a child that asked for them would wait for ever."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

_PARENT = os.getpid()
os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def set_torch_threads(threads: int | None) -> None:
    if threads and os.getpid() == _PARENT:
        torch.set_num_threads(threads)


def side_by_side[T](run: Callable[[torch.Tensor], T], images: Iterable[torch.Tensor]) -> Iterator[T]:
    """`map` without gradients, with an image on each of torch's threads: one small image cannot keep them all busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # or the caller's work between results would wake threads that fight the workers for cores
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield from pool.map(torch.no_grad()(run), images, buffersize=2 * threads)
    finally:
        torch.set_num_threads(threads)  # the workers' count has become that of every new thread
