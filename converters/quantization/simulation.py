"""Judge a rewritten or quantized graph in PyTorch, before any runtime sees it, and count its work."""

from converters.graph.graph import Graph
from converters.graph.nodes import CONV, LINEAR, RECURRENCES, is_call, multiply_accumulates, weights_of
from converters.quantization.operators import DEQUANTIZE_WEIGHT
from edge.contract import Metadata
from edge.parity.gate import Verdict, judge
from edge.parity.reference import Reference
from edge.runtimes.torch import TorchRuntime
from edge.runtimes.torch_threads import side_by_side


def simulate(graph: Graph, metadata: Metadata, reference: Reference) -> Verdict:
    graph = graph.copy()
    for weight in graph.calls(DEQUANTIZE_WEIGHT):  # once, not for each image
        graph.redirect(weight, DEQUANTIZE_WEIGHT(*weight.args))
    return judge(reference, metadata, TorchRuntime(graph.to_module(), metadata, map_batches=side_by_side).run)


def total_multiply_accumulates(graph: Graph) -> int:
    """Those of the convolutions and matrix products, for one image."""
    return sum(map(multiply_accumulates, graph.nodes))


def int8_share(graph: Graph) -> float:
    """Of the multiply-accumulates, the share that has int8 weights."""
    layers = [
        node for node in graph.calls(CONV, LINEAR, *RECURRENCES) if is_call(weights_of(node)[0], DEQUANTIZE_WEIGHT)
    ]
    return sum(map(multiply_accumulates, layers)) / max(total_multiply_accumulates(graph), 1)
