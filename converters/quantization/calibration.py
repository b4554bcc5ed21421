"""The ranges of values that int8 has to cover, around each layer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torchao.quantization.pt2e import MinMaxObserver

from converters.graph.graph import Graph
from converters.graph.nodes import CONV, LINEAR, only_user, source
from edge.data.samples import Sample, stack_images
from edge.ui.terminal import track

Range = tuple[float, float]
Ranges = Mapping[str, Range]  # by node


class _Observing(fx.Interpreter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.to_module())
        around = (node for layer in graph.calls(CONV, LINEAR) for node in (source(layer), layer, only_user(layer)))
        self.observers = {node.name: MinMaxObserver() for node in around if node and node.op != "output"}

    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        if node.name in self.observers and isinstance(value, torch.Tensor):
            self.observers[node.name](value)
        return value


@torch.no_grad()
def calibrate(graph: Graph, samples: list[Sample]) -> Ranges:
    observing = _Observing(graph)
    for sample in track(samples, "Calibrating"):
        for window in torch.from_numpy(stack_images([sample])).split(1):
            observing.run(window)
    return {name: (seen.min_val.item(), seen.max_val.item()) for name, seen in observing.observers.items()}
