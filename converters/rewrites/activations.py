"""Rewrites of activation functions."""

from torch import Tensor
from torch.nn import functional as F

from converters.graph.graph import Graph
from converters.graph.nodes import MUL, arguments, aten, is_call, only_user, source
from converters.rewrites.scales import as_affine


def find_mish(graph: Graph) -> None:
    """x * tanh(softplus(x)), written out, becomes one operator. The softplus must have its default settings."""
    for product in graph.calls(MUL):
        for x, gate in arguments(product), arguments(product)[::-1]:
            is_gate = is_call(gate, aten.tanh.default) and is_call(source(gate), aten.softplus.default)
            if is_gate and source(gate).args[0] is x and source(gate).args[1:] == (1, 20):
                graph.replace(product, F.mish, x)
                break


def mish_without_softplus(graph: Graph) -> None:
    """Softplus overflows on the Neural Engine, and XNNPACK lacks it. This form has no large intermediate."""

    def mish(x: Tensor) -> Tensor:
        s = (-x).sigmoid()
        squared = s * s
        return x * (1 - squared) / (1 + squared)

    for node in graph.calls(aten.mish.default):
        graph.replace(node, mish)


def leaky_relu_for_prelu(graph: Graph) -> None:
    """A PReLU with one slope is a leaky ReLU, which is faster and which no runtime has crashed on."""
    for node in graph.calls(aten.prelu.default):
        x, slopes = arguments(node)
        if isinstance(slopes, Tensor) and len(slopes.unique()) == 1:
            graph.replace(node, F.leaky_relu, x, slopes.flatten()[0].item())


def prelu_by_clamps(graph: Graph) -> None:
    """For a PReLU with a slope for each channel. XNNPACK's and Core ML's own take only images."""

    def prelu(x: Tensor, slopes: Tensor) -> Tensor:
        return x.clamp(min=0) + x.clamp(max=0) * slopes.reshape(-1, *[1] * (x.ndim - 2))

    for node in graph.calls(aten.prelu.default):
        graph.replace(node, prelu)


def elu_by_exp(graph: Graph) -> None:
    """ONNX Runtime's exponential is vectorized and its ELU is not. Only for an ELU with its default settings.

    Linear attention adds one to it, which saves a step.
    """

    def elu_plus_one(x: Tensor) -> Tensor:
        positive = x.relu()
        return positive + (x - positive).exp()

    for node in graph.calls(aten.elu.default):
        if node.args[1:] == (1, 1, 1):
            affine = as_affine(after) if (after := only_user(node)) else None
            if after and affine and all((part == 1).all() for part in affine):
                graph.replace(after, elu_plus_one, source(node))
            else:
                graph.replace(node, lambda x: elu_plus_one(x) - 1, source(node))
