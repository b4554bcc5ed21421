"""All that `edge` takes from ExecuTorch's private modules. tests/test_project.py names the version that it fits.

`executorch.runtime` wraps the same bindings, but it imports the whole compiler, which takes longer than torch does.
"""

from typing import Any

import torch  # noqa: F401  (the bindings need its libraries loaded)
from executorch.extension.pybindings._C import Verification, _load_program_from_buffer
from executorch.extension.pybindings._C import _get_operator_names as operator_names
from executorch.extension.pybindings._C import _threadpool_get_thread_count as thread_count
from executorch.extension.pybindings._C import _unsafe_reset_threadpool as reset_thread_pool

from edge.ui.terminal import libraries_silenced

__all__ = ["operator_names", "reset_thread_pool", "thread_count"]


def load_program(content: bytes, enable_etdump: bool = False) -> Any:
    """The program points into `content`, so keep that for as long as it runs."""
    return _load_program_from_buffer(content, enable_etdump, program_verification=Verification.InternalConsistency)


def size_before_segments(content: bytes) -> int:
    from executorch.exir._serialize._program import _get_extended_header

    header = _get_extended_header(content)
    return header.program_size if header else len(content)


def deserialize_pte_binary(content: bytes) -> Any:
    with libraries_silenced():
        from executorch.exir._serialize import _program

    return _program.deserialize_pte_binary(content)
