"""Hand a graph to XNNPACK in as few pieces as possible.

The stock partitioner leaves out ELU and most int8 operators, which XNNPACK's serializer and runtime both have. Our
graphs are made for XNNPACK, so they are simply cut where they must be.
"""

import operator
from typing import Any

import torch
from executorch.backends.xnnpack.partition.config import ALL_PARTITIONER_CONFIGS
from executorch.backends.xnnpack.utils.quant_utils import is_dequant, is_qparam, is_quant, tag_as_implicit_q_dq
from executorch.exir import to_edge
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.backend.utils import tag_constant_data
from executorch.exir.passes.constant_prop_pass import constant_prop_pass
from torch.export import ExportedProgram
from torch.fx import Node

from converters.graph.nodes import aten
from converters.targets.executorch.internals import EDGE_OPERATORS, XNNPACK_OPERATORS, compile_config

BACKEND = "XnnpackBackend"
MAX_AXES = 6
STOCK_CONDITIONS = {config.target_name: config() for config in ALL_PARTITIONER_CONFIGS}
KEPT_WHOLE = (aten.linear.default, aten.elu.default, aten.hardswish.default, aten.max_pool2d.default)
WITH_WEIGHTS = {EDGE_OPERATORS.convolution.default, EDGE_OPERATORS.linear.default}
ON_INT8 = {
    *WITH_WEIGHTS,
    EDGE_OPERATORS.max_pool2d.default,
    EDGE_OPERATORS.permute_copy.default,
    EDGE_OPERATORS.view_copy.default,
    EDGE_OPERATORS.leaky_relu.default,
    EDGE_OPERATORS.elu.default,
}


def mark_int8_operators(program: ExportedProgram) -> None:
    """Tell the serializer which quantize and dequantize nodes only describe an int8 operator's tensors."""
    for node in program.graph.nodes:
        # The input and the weight, if there is one; a bias stays float.
        if (
            node.target not in ON_INT8
            or not all(map(is_dequant, node.all_input_nodes[:2]))
            or not is_supported(node, program)
        ):
            continue
        end = next(iter(node.users))
        is_dynamic = isinstance(node.args[0].args[1], Node)
        if is_dynamic or (len(node.users) == 1 and is_quant(end)):
            for described in [*filter(is_dequant, node.all_input_nodes), *([] if is_dynamic else [end])]:
                tag_as_implicit_q_dq(described)


def is_supported(node: Node, program: ExportedProgram) -> bool:
    """The stock partitioner's own conditions decide, but for the operators that it leaves out needlessly."""
    if node.target is operator.getitem:
        return is_supported(node.all_input_nodes[0], program)
    if is_quant(node) or is_dequant(node) or is_qparam(node):
        return True
    if (name := getattr(node.target, "__name__", "")) not in XNNPACK_OPERATORS:
        return False
    if not all(part.meta["val"].ndim <= MAX_AXES for part in node.all_input_nodes):
        return False
    if node.target == EDGE_OPERATORS.elu.default:
        return all(setting == 1 for setting in node.args[2:])
    if node.target == EDGE_OPERATORS.slice_copy.Tensor:
        return node.meta["val"].dtype == torch.float32 and node.args[4:] in ((), (1,))
    if node.target in WITH_WEIGHTS and is_dequant(node.all_input_nodes[1]):
        return True
    stock = STOCK_CONDITIONS.get(name.removeprefix("aten."))
    return stock is not None and stock.check_constraints(node, program)


class ContiguousPartitioner(Partitioner):
    """One partition for each unbroken run of supported operators."""

    def partition(self, program: ExportedProgram) -> PartitionResult:
        mark_int8_operators(program)
        tags, run = {}, 0
        for node in program.graph.nodes:
            if node.target == EDGE_OPERATORS.elu.default and len(node.args) == 1:
                node.args = (node.args[0], 1.0)  # the serializer does not know alpha's default
            if node.op == "call_function" and is_supported(node, program):
                node.meta["delegation_tag"] = f"run{run}"
                tags[f"run{run}"] = DelegationSpec(BACKEND, [])
            elif node.op == "call_function":
                run += 1
        tag_constant_data(program)
        return PartitionResult(program, tags)


def lower_to_xnnpack(program: ExportedProgram, constant_methods: dict[str, str] | None = None) -> Any:
    """The edge program, with all that XNNPACK can run inside it."""
    edge = to_edge(program, constant_methods, compile_config(KEPT_WHOLE))
    constant_prop_pass(edge.exported_program())
    return edge.to_backend(ContiguousPartitioner())
