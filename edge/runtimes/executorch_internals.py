"""All that `edge` takes from ExecuTorch's private modules. tests/test_project.py names the version that it fits."""

from executorch.backends.xnnpack.serialization.xnnpack_graph_serialize import XNNHeader
from executorch.exir._serialize._program import _get_extended_header as read_extended_header
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.extension.pybindings.portable_lib import _threadpool_get_thread_count as thread_count
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool as reset_thread_pool

__all__ = [
    "XNNHeader",
    "deserialize_pte_binary",
    "read_extended_header",
    "reset_thread_pool",
    "serialize_pte_binary",
    "thread_count",
]
