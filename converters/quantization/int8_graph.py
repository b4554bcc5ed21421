"""Keep tensors in int8 between layers, so that pools and transposes move a quarter of the bytes."""

from torch.fx import Node

from converters.graph.graph import Graph
from converters.graph.nodes import PERMUTE, RESHAPE, aten, is_call, only_user, source
from converters.quantization.operators import DEQUANTIZE, QUANTIZE, fake_quantize

# These only move or pick values, so rounding before them equals rounding after them.
LAYOUT_OPERATORS = (RESHAPE, PERMUTE, aten.max_pool2d.default)


def stay_in_int8(graph: Graph) -> None:
    for node in graph.calls(*LAYOUT_OPERATORS):  # dequantize as late as possible
        if is_call(source(node), DEQUANTIZE):
            graph.append(node, fake_quantize, *source(node).args[1:])
    for node in graph.calls(*LAYOUT_OPERATORS, last_first=True):  # quantize as early as possible
        before, after = source(node), only_user(node)
        is_own_float = before.op == "call_function" and before.target != DEQUANTIZE and len(before.users) == 1
        if after and after.target == QUANTIZE and is_own_float:
            graph.append(before, fake_quantize, *after.args[1:])
    known: dict[tuple, Node] = {}
    for node in graph.calls(QUANTIZE):  # and only once
        before = source(node)
        is_rounded = before.target == DEQUANTIZE and before.args[1:] == node.args[1:]
        if (first := source(before) if is_rounded else known.setdefault(node.args, node)) is not node:
            graph.redirect(node, first)
    # A dequantize for each user, right before it: ExecuTorch's layout pass mixes up users that want different layouts.
    for node in graph.calls(DEQUANTIZE):
        for user in list(node.users):
            user.replace_input_with(node, graph.insert(user, DEQUANTIZE, *node.args))
        graph.prune(node)
