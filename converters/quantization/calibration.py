"""The ranges of values that int8 has to cover, around each layer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torchao.quantization.pt2e import HistogramObserver, MinMaxObserver

from converters.graph.graph import Graph
from converters.graph.nodes import CONV, LINEAR, RECURRENCES, only_user, source
from edge.data.samples import Sample, stack_images
from edge.runtimes.torch_threads import side_by_side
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


def _observers(graph: Graph) -> dict[str, Any]:
    """A histogram gives up rare extremes for finer steps. That would show in a picture, and after a last layer."""
    around = (node for layer in graph.calls(CONV, LINEAR) for node in (source(layer), layer, only_user(layer)))
    unclipped = _before_picture(graph) | _after_last_layers(graph)
    return {
        node.name: MinMaxObserver() if node in unclipped else HistogramObserver()
        for node in around
        if node and isinstance(value := node.meta.get("val"), Tensor) and value.is_floating_point()
    }


def _range_of(observer: Any) -> Range:
    scale, zero_point = map(float, observer.calculate_qparams())
    return -zero_point * scale, (255 - zero_point) * scale


def calibrate(graph: Graph, samples: list[Sample]) -> Ranges:
    module, observers, random = graph.to_module(), _observers(graph), torch.Generator().manual_seed(0)

    def observed_values(window: Tensor) -> dict[str, Tensor]:
        interpreter = fx.Interpreter(module, garbage_collect_values=False)
        interpreter.run(window)
        return {node.name: value for node, value in interpreter.env.items() if node.name in observers}

    windows = (w for sample in track(samples, "Calibrating") for w in torch.from_numpy(stack_images([sample])).split(1))
    for values in side_by_side(observed_values, windows):
        for name, value in values.items():
            if isinstance(observers[name], HistogramObserver) and value.numel() > HISTOGRAM_VALUES:
                value = value.take(torch.randint(value.numel(), (HISTOGRAM_VALUES,), generator=random))
            observers[name](value)
    return {name: _range_of(observer) for name, observer in observers.items()}
