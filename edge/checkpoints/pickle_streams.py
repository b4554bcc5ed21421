"""What torch.save wrote before 1.6, as for the authors' files. torch.load opens those only by running their code.

Such a file is five pickles: a magic number, a version, facts of the system, the content, and its storages' keys. Each
storage follows, as a count in 8 bytes and that many elements.
"""

import pickletools
from io import BufferedReader
from typing import Any

import numpy as np
import torch
from torch._utils import _validate_loaded_sparse_tensors
from torch._weights_only_unpickler import Unpickler


class _SafeUnpickler(Unpickler):
    """The one that torch.load uses for a zip file, with our own storages."""

    def __init__(self, file: BufferedReader) -> None:
        super().__init__(file, encoding="utf-8")
        self.storages: dict[str, np.ndarray] = {}  # a row of bytes for each element

    def persistent_load(self, pid: tuple) -> torch.TypedStorage:
        _, kind, key, _, count, view = pid
        if key not in self.storages:
            self.storages[key] = np.zeros((count, kind.dtype.itemsize), np.uint8)
        _, start, length = view or (key, 0, count)
        elements = torch.from_numpy(self.storages[key][start : start + length])
        return torch.TypedStorage(wrap_storage=elements.untyped_storage(), dtype=kind.dtype, _internal=True)


def _skip_pickle(file: BufferedReader) -> int:
    """Returns where it began."""
    start = file.tell()
    for _ in pickletools.genops(file):
        pass
    return start


def load_pickle_stream(file: BufferedReader) -> Any:
    *_, start, _ = (_skip_pickle(file) for _ in range(5))  # first, or a name that is cut short would pass for code
    file.seek(start)
    unpickler = _SafeUnpickler(file)
    unpickler.load()  # only to learn the storages' sizes: what it builds is made of zeros
    keys = unpickler.load()
    if sorted(keys) != sorted(unpickler.storages):
        raise ValueError("the file does not list the storages that its content needs")
    for storage in map(unpickler.storages.__getitem__, keys):
        if int.from_bytes(file.read(8), "little") != len(storage) or file.readinto(storage.data) != storage.nbytes:
            raise EOFError("a storage is not of the size that the content needs")
    file.seek(start)
    content = unpickler.load()
    _validate_loaded_sparse_tensors()
    return content
