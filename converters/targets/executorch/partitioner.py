"""Hand a graph to XNNPACK in as few pieces as possible.

The stock partitioner leaves out ELU and most int8 operators, which XNNPACK's serializer and runtime both have. Our
graphs are made for XNNPACK, so they are simply cut where they must be.
"""

import operator
from typing import Any

import torch
from executorch.backends.xnnpack.utils.quant_utils import is_dequant, is_quant, tag_as_implicit_q_dq
from executorch.exir import to_edge
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.backend.utils import tag_constant_data
from executorch.exir.passes.constant_prop_pass import constant_prop_pass
from torch.export import ExportedProgram
from torch.fx import Node

from converters.quantization.int8_graph import insert_after, stay_in_int8
from converters.targets.executorch.internals import EDGE_OPERATORS, XNNPACK_OPERATORS, compile_config

BACKEND = "XnnpackBackend"
KEPT_WHOLE = (torch.ops.aten.linear.default, torch.ops.aten.elu.default, torch.ops.aten.max_pool2d.default)
ON_INT8 = {
    EDGE_OPERATORS.convolution.default,
    EDGE_OPERATORS.linear.default,
    EDGE_OPERATORS.max_pool2d.default,
    EDGE_OPERATORS.permute_copy.default,
    EDGE_OPERATORS.view_copy.default,
    EDGE_OPERATORS.leaky_relu.default,
    EDGE_OPERATORS.elu.default,
}


def means_as_pools(program: ExportedProgram) -> ExportedProgram:
    """The one mean that XNNPACK takes is a global average pool, so each row becomes a channel of one image."""
    aten = torch.ops.aten
    for mean in program.graph.find_nodes(op="call_function", target=aten.mean.dim):
        rows, shape = mean.args[0], list(mean.meta["val"].shape)
        assert mean.args[1] == [-1], "only means of rows are expected"
        with program.graph.inserting_before(mean):
            images = program.graph.call_function(aten.reshape.default, (rows, [1, -1, 1, rows.meta["val"].shape[-1]]))
        images.meta = mean.meta | {"val": rows.meta["val"].reshape(images.args[1])}
        mean.args = (images, [2, 3], True)
        insert_after(mean, (aten.reshape.default, (shape,)))
    program.graph_module.recompile()
    return program


def mark_int8_operators(program: ExportedProgram) -> None:
    """Tell the serializer which quantize and dequantize nodes only describe an int8 operator's tensors."""
    for node in program.graph.nodes:
        # The input and the weight, if there is one; a bias stays float.
        if node.target not in ON_INT8 or not all(map(is_dequant, node.all_input_nodes[:2])):
            continue
        has_weights = len(node.all_input_nodes) > 1
        end = next(iter(node.users))
        if has_weights and end.target == EDGE_OPERATORS.relu.default:
            end = next(iter(end.users))
        is_dynamic = isinstance(node.args[0].args[1], Node)
        if is_dynamic or (len(node.users) == 1 and is_quant(end)):
            for described in [*filter(is_dequant, node.all_input_nodes), *([] if is_dynamic else [end])]:
                tag_as_implicit_q_dq(described)


def is_supported(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_supported(node.all_input_nodes[0])
    return getattr(node.target, "__name__", "") in XNNPACK_OPERATORS


class ContiguousPartitioner(Partitioner):
    """One partition for each unbroken run of supported operators."""

    def partition(self, program: ExportedProgram) -> PartitionResult:
        mark_int8_operators(program)
        tags, run = {}, 0
        for node in program.graph.nodes:
            if node.target == EDGE_OPERATORS.elu.default:
                node.args = (node.args[0], 1.0)  # the serializer does not know alpha's default
            if node.op == "call_function" and is_supported(node):
                node.meta["delegation_tag"] = f"run{run}"
                tags[f"run{run}"] = DelegationSpec(BACKEND, [])
            elif node.op == "call_function":
                run += 1
        tag_constant_data(program)
        return PartitionResult(program, tags)


def lower_to_xnnpack(program: ExportedProgram, constant_methods: dict[str, str] | None = None) -> Any:
    """The edge program, with all that XNNPACK can run inside it."""
    edge = to_edge(means_as_pools(stay_in_int8(program)), constant_methods, compile_config(KEPT_WHOLE))
    constant_prop_pass(edge.exported_program())
    return edge.to_backend(ContiguousPartitioner())
