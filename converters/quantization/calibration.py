"""The ranges of values that int8 has to cover, around each layer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torchao.quantization.pt2e import HistogramObserver, MinMaxObserver

from converters.graph.graph import Graph
from converters.graph.nodes import CONV, LINEAR, RECURRENCES, only_user, source
from edge.data.samples import Sample, stack_images
from edge.ui.terminal import track

Range = tuple[float, float]
Ranges = Mapping[str, Range]  # by node
HISTOGRAM_VALUES = 8192  # of each tensor of each image: counting them all would take longer than the model does


def _after_last_layers(graph: Graph) -> set[fx.Node]:
    """The nodes that reach an output without passing another layer."""
    found = {graph.fx.output_node()}
    for node in reversed(graph.nodes):
        if any(user in found and user.target not in (CONV, LINEAR, *RECURRENCES) for user in node.users):
            found.add(node)
    return found


def _before_picture(graph: Graph) -> set[fx.Node]:
    """The nodes that `sr` comes from, where there is such an output."""
    found = set(graph.outputs[:-1])
    for node in reversed(graph.nodes):
        if node in found:
            found.update(node.all_input_nodes)
    return found


class _Observing(fx.Interpreter):
    """A histogram gives up rare extremes for finer steps. That would show in a picture, and after a last layer."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.to_module())
        around = (node for layer in graph.calls(CONV, LINEAR) for node in (source(layer), layer, only_user(layer)))
        self.random = torch.Generator().manual_seed(0)
        unclipped = _before_picture(graph) | _after_last_layers(graph)
        self.observers = {
            node.name: MinMaxObserver() if node in unclipped else HistogramObserver()
            for node in around
            if node and isinstance(value := node.meta.get("val"), torch.Tensor) and value.is_floating_point()
        }

    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        observer = self.observers.get(node.name)
        if isinstance(observer, HistogramObserver) and value.numel() > HISTOGRAM_VALUES:
            observer(value.take(torch.randint(value.numel(), (HISTOGRAM_VALUES,), generator=self.random)))
        elif observer:
            observer(value)
        return value


def _range_of(observer: Any) -> Range:
    scale, zero_point = map(float, observer.calculate_qparams())
    return -zero_point * scale, (255 - zero_point) * scale


@torch.no_grad()
def calibrate(graph: Graph, samples: list[Sample]) -> Ranges:
    observing = _Observing(graph)
    for sample in track(samples, "Calibrating"):
        for window in torch.from_numpy(stack_images([sample])).split(1):
            observing.run(window)
    return {name: _range_of(observer) for name, observer in observing.observers.items()}
