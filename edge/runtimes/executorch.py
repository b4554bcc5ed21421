"""A .pte file on the ExecuTorch runtime."""

import gc
import os
import weakref
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from edge.contract import Metadata, Outputs
from edge.errors import InputError
from edge.runtimes.artifact import check_content, run_each
from edge.ui.terminal import libraries_silenced

with libraries_silenced():
    from executorch.extension.pybindings import portable_lib

_loaded: weakref.WeakSet[object] = weakref.WeakSet()
os.register_at_fork(after_in_child=_loaded.clear)  # the child gets a new pool, and opens its programs again


def set_threads(threads: int) -> None:
    """The pool belongs to the process, and replacing it would leave a loaded program pointing at the old one."""
    if portable_lib._threadpool_get_thread_count() != threads:
        gc.collect()
        if _loaded:
            raise InputError("all the .pte files that a process has open share one thread count. Close the others.")
        portable_lib._unsafe_reset_threadpool(threads)


def is_pte(content: bytes) -> bool:
    """Whether it begins as a program does, and is as long as its header says."""
    if content[8:10] == b"eh":  # the extended header: its own length, the program's, and the segments' offset and size
        offset, size = (int.from_bytes(content[start : start + 8], "little") for start in (24, 32))
        return len(content) >= max(offset + size, 40)
    return content[4:6] == b"ET"


class Artifact:
    engine = f"ExecuTorch {version('executorch')}"

    def __init__(self, path: Path, threads: int | None) -> None:
        self.path, self.program = path, path.read_bytes()
        check_content(path, self.program, lambda: is_pte(self.program))
        with libraries_silenced():
            if threads:
                set_threads(threads)
            self.module = portable_lib._load_for_executorch_from_buffer(self.program)
            portable_lib._threadpool_get_thread_count()  # starts the pool now, which logs what processor it finds
        _loaded.add(self)
        stored = {name: self.module.run_method(name, [])[0] for name in self.module.method_names() if name != "forward"}
        self.metadata = Metadata.read(stored, path)

    def run(self, images: np.ndarray) -> Outputs:
        return run_each(lambda image: self.module.forward([torch.from_numpy(image)]), images, self.metadata, self.path)
