"""Keep tensors in int8 between layers, so that pools and transposes move a quarter of the bytes."""

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from converters.quantization.layers import OPS

QUANTIZE, DEQUANTIZE = OPS.quantize_per_tensor.default, OPS.dequantize_per_tensor.default
_aten = torch.ops.aten
# These only move or pick values, so rounding before them equals rounding after them.
LAYOUT_OPERATORS = (
    _aten.reshape.default,
    _aten.transpose.int,
    _aten.permute.default,
    _aten.flatten.using_ints,
    _aten.max_pool2d.default,
)


def _source(node: Node) -> Node:
    return node.all_input_nodes[0]


def insert_after(node: Node, *calls: tuple[Any, tuple]) -> None:
    """Pass `node`'s result through `calls`, each an operator and its further arguments, before its users see it."""
    users, last = list(node.users), node
    with node.graph.inserting_before(node.next):
        for target, args in calls:
            value = target(last.meta["val"], *args)
            last = node.graph.call_function(target, (last, *args))
            last.meta = node.meta | {"val": value}
    for user in users:
        user.replace_input_with(node, last)


def _round_again(node: Node, parameters: tuple) -> None:
    insert_after(node, (QUANTIZE, parameters), (DEQUANTIZE, parameters))


def stay_in_int8(program: ExportedProgram) -> ExportedProgram:
    graph = program.graph
    # One dequantize for each user: ExecuTorch's layout pass mixes up users that want different layouts.
    for node in graph.find_nodes(op="call_function", target=DEQUANTIZE):
        for user in list(node.users)[1:]:
            with graph.inserting_after(node):
                user.replace_input_with(node, graph.node_copy(node))
    for node in graph.nodes:  # dequantize as late as possible
        if node.target in LAYOUT_OPERATORS and _source(node).target == DEQUANTIZE:
            _round_again(node, _source(node).args[1:])
    for node in reversed(graph.nodes):  # quantize as early as possible
        if node.target in LAYOUT_OPERATORS and [user.target for user in node.users] == [QUANTIZE]:
            source = _source(node)
            if source.op == "call_function" and source.target != DEQUANTIZE and len(source.users) == 1:
                _round_again(source, next(iter(node.users)).args[1:])
    known: dict[tuple, Node] = {}
    for node in list(graph.nodes):  # and only once
        if node.target == QUANTIZE:
            source = _source(node)
            is_rounded = source.target == DEQUANTIZE and source.args[1:] == node.args[1:]
            first = _source(source) if is_rounded else known.setdefault(node.args, node)
            if first is not node:
                node.replace_all_uses_with(first)
    graph.eliminate_dead_code()
    outputs = graph.output_node().all_input_nodes
    for specification, node in zip(program.graph_signature.output_specs, outputs, strict=True):
        specification.arg.name = node.name
    program.graph_module.recompile()
    return program
