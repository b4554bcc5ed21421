"""Any module -> its graph, through torch.export, which refuses code whose path depends on the image."""

import copy
from typing import Any

import torch
from torch import Tensor, fx, nn

from converters.graph.graph import Graph
from converters.graph.nodes import RECURRENCES, RESIZES, aten
from converters.graph.recorder import Recorder
from edge.checkpoints.user_code import blaming_user_code
from edge.models.modes import device_of, evaluating

# Rewrites look for these, or runtimes have them. All others become PyTorch's core operators.
KEPT_WHOLE = (
    *RECURRENCES,
    *RESIZES,
    aten.elu.default,
    aten.hardsigmoid.default,
    aten.hardswish.default,
    aten.layer_norm.default,
    aten.linear.default,
    aten.matmul.default,
    aten.max_pool2d.default,
    aten.mish.default,
    aten.pixel_shuffle.default,
    aten.prelu.default,
    aten.reflection_pad2d.default,
    aten.replication_pad2d.default,
    aten.scaled_dot_product_attention.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
    aten.softplus.default,
)
REMEDY = (
    "An artifact is one fixed sequence of tensor operations. Use torch.where in place of an `if` on the image's "
    "values, and torch in place of NumPy, Pillow or .item()."
)


class _Outputs(nn.Module):
    """Gives a tuple whatever the model gives, and lets it change its input in place."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        outputs = self.model(image.clone())
        return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)


class _Replay(fx.Interpreter):
    """Tells the recorder which part of the model each operator comes from."""

    def __init__(self, program: fx.GraphModule, recorder: Recorder) -> None:
        super().__init__(program)
        self.recorder, self.extra_traceback = recorder, False

    def run_node(self, node: fx.Node) -> Any:
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        self.recorder.module = (paths[-1] if paths else "").removeprefix("model.") or "model"
        return super().run_node(node)


def export_graph(model: nn.Module, example: Tensor) -> Graph:
    """What `model` computes in eval mode, for inputs of the example's shape. The model is left as it is."""
    if device_of(model).type != "cpu":
        model = copy.deepcopy(model).cpu()
    decompositions = torch.export.default_decompositions()
    for operator in KEPT_WHOLE:
        decompositions.pop(operator, None)
    with evaluating(model), blaming_user_code("cannot be exported", REMEDY):
        program = torch.export.export(_Outputs(model), (example,)).run_decompositions(decompositions)
    graph = Graph()
    recorder = Recorder(graph.fx)
    graph.finish(recorder.record(_Replay(program.module(check_guards=False), recorder).run, graph.add_input(example)))
    return graph
