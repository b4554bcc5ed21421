"""All that lowering takes from ExecuTorch's private names. tests/test_project.py names the version that it fits."""

from typing import Any

from executorch.backends.xnnpack.operators.node_visitor import _node_visitor_dict as XNNPACK_OPERATORS
from executorch.exir import EdgeCompileConfig
from executorch.exir._serialize._program import serialize_pte_binary
from executorch.exir.dialects._ops import ops

__all__ = ["EDGE_OPERATORS", "XNNPACK_OPERATORS", "compile_config", "serialize_pte_binary"]

EDGE_OPERATORS = ops.edge.aten


def compile_config(kept_whole: tuple[Any, ...]) -> EdgeCompileConfig:
    """No check against the core operator set, which lacks the `kept_whole` ones, and no dimension orders."""
    # A new list each time: to_edge extends the one that it is given with itself, so a shared one would keep doubling.
    return EdgeCompileConfig(_check_ir_validity=False, _skip_dim_order=True, preserve_ops=list(kept_whole))
