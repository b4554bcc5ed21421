"""A .pte file on the ExecuTorch runtime."""

import gc
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edge.contract import Metadata, Outputs
from edge.errors import InputError
from edge.runtimes.artifact import DeclaredInput, check_content, run_each
from edge.runtimes.executorch_internals import (
    deserialize_pte_binary,
    load_program,
    operator_names,
    reset_thread_pool,
    thread_count,
)
from edge.ui.terminal import libraries_silenced

ENCLOSING_EVENTS = ("Method::", "Program::", "DELEGATE_CALL", "OPERATOR_CALL")

_loaded: weakref.WeakSet[object] = weakref.WeakSet()
os.register_at_fork(after_in_child=_loaded.clear)  # the child gets a new pool, and opens its programs again


def set_threads(threads: int) -> None:
    """The pool belongs to the process, and replacing it would leave a loaded program pointing at the old one."""
    if thread_count() != threads:
        if _loaded:
            gc.collect()  # one that was dropped may still be waiting in a cycle
        if _loaded:
            raise InputError("all the .pte files that a process has open share one thread count. Close the others.")
        reset_thread_pool(threads)


def is_pte(content: bytes) -> bool:
    """Whether it begins as a program does, and is as long as its header says."""
    if content[8:10] == b"eh":  # the extended header: its own length, the program's, and the segments' offset and size
        offset, size = (int.from_bytes(content[start : start + 8], "little") for start in (24, 32))
        return len(content) >= max(offset + size, 40)
    return content[4:6] == b"ET"


def _read_program(path: Path) -> bytes:
    content = path.read_bytes()
    check_content(path, content, lambda: is_pte(content))
    return content


def read_metadata(path: Path) -> Metadata:
    """Each value is a method of the program that returns a constant string."""
    plans = deserialize_pte_binary(_read_program(path)).program.execution_plan
    stored = {plan.name: plan.values[plan.outputs[0]].val.string_val for plan in plans if plan.name != "forward"}
    return Metadata.read(stored, path)


def declared_inputs(path: Path) -> list[DeclaredInput]:
    """A dynamic tensor has only its upper bounds stored, so all but an image's channels count as open."""
    plans = deserialize_pte_binary(path.read_bytes()).program.execution_plan
    from executorch.exir import schema

    def declared(tensor: Any) -> DeclaredInput:
        if not isinstance(tensor, schema.Tensor):
            return DeclaredInput(False, [])
        is_static = tensor.shape_dynamism == schema.TensorShapeDynamism.STATIC
        shape = [size if is_static or axis == 1 else None for axis, size in enumerate(tensor.sizes)]
        return DeclaredInput(tensor.scalar_type == schema.ScalarType.FLOAT, shape)

    return [declared(plan.values[index].val) for plan in plans if plan.name == "forward" for index in plan.inputs]


class _Program:
    """Loaded, with the bytes that it points into."""

    def __init__(self, content: bytes, threads: int | None, enable_etdump: bool = False) -> None:
        with libraries_silenced():  # its thread pool logs what processor it finds
            if threads:
                set_threads(threads)
            self.content, self.methods = content, load_program(content, enable_etdump)
            self.forward = self.methods.load_method("forward")
        _loaded.add(self)

    def __call__(self, image: np.ndarray) -> Sequence[Any]:
        return self.forward([torch.from_numpy(image)])

    def constants(self) -> dict[str, str]:
        names = map(self.methods.get_method_name, range(self.methods.num_methods()))
        with libraries_silenced():  # it logs that each string is not a tensor
            return {name: self.methods.load_method(name)([])[0] for name in names if name != "forward"}


def open_bare(path: Path, threads: int) -> Callable[[np.ndarray], Sequence[Any]]:
    """Any file with one input, without our checks."""
    return _Program(path.read_bytes(), threads)


class Artifact:
    engine = f"ExecuTorch {version('executorch')}"

    def __init__(self, path: Path, threads: int | None) -> None:
        self.path, self.program = path, _Program(_read_program(path), threads)
        self.metadata = Metadata.read(self.program.constants(), path)

    def run(self, images: np.ndarray) -> Outputs:
        return run_each(self.program, images, self.metadata, self.path)


def operators_with_kernels() -> set[str]:
    return {name.partition(".")[0] for name in operator_names()}


def operator_times_ms(path: Path, images: np.ndarray) -> Iterator[tuple[str, float]]:
    """Each call of an operator, by the runtime's own profiler. `images` holds a whole input for each run."""
    from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc

    program = _Program(path.read_bytes(), None, enable_etdump=True)
    for image in images:
        program(image)
    with tempfile.TemporaryDirectory() as folder:
        program.methods.write_etdump_result_to_file(f"{folder}/dump", f"{folder}/debug")
        runs = deserialize_from_etdump_flatcc(Path(folder, "dump").read_bytes()).run_data
    for event in (event.profile_event for run in runs for event in run.events if event.profile_event):
        if not (name := event.delegate_debug_id_str or event.name).startswith(ENCLOSING_EVENTS):
            yield re.sub(r" #\d+$", "", name), (event.end_time - event.start_time) / 1e6
