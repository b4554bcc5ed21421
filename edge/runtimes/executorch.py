"""A .pte file on the ExecuTorch runtime."""

import gc
import weakref
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from executorch.extension.pybindings import portable_lib

from edge.contract import Metadata, Outputs
from edge.errors import InputError
from edge.runtimes.artifact import run_each
from edge.runtimes.checksum import matches_checksum

_loaded: weakref.WeakSet[object] = weakref.WeakSet()


def set_threads(threads: int) -> None:
    """The pool belongs to the process, and replacing it would leave a loaded program pointing at the old one."""
    if portable_lib._threadpool_get_thread_count() != threads:
        gc.collect()
        if _loaded:
            raise InputError("all the .pte files that a process has open share one thread count. Close the others.")
        portable_lib._unsafe_reset_threadpool(threads)


class Artifact:
    engine = f"ExecuTorch {version('executorch')}"

    def __init__(self, path: Path, threads: int | None) -> None:
        self.path, self.program = path, path.read_bytes()
        if not matches_checksum(self.program):
            raise ValueError("its checksum is missing or wrong")
        if threads:
            set_threads(threads)
        self.module = portable_lib._load_for_executorch_from_buffer(self.program)
        _loaded.add(self)
        stored = {name: self.module.run_method(name, [])[0] for name in self.module.method_names() if name != "forward"}
        self.metadata = Metadata.read(stored, path)

    def run(self, images: np.ndarray) -> Outputs:
        return run_each(lambda image: self.module.forward([torch.from_numpy(image)]), images, self.metadata, self.path)
