"""Rewrites of activation functions."""

from torch import Tensor, nn

from edge.models.replace import replace_modules


def leaky_relu_for_prelu(model: nn.Module) -> nn.Module:
    """A PReLU with one slope is a leaky ReLU, which is faster and which no runtime has crashed on."""
    return replace_modules(model, nn.PReLU, lambda prelu: nn.LeakyReLU(prelu.weight.item()))


class SigmoidMish(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        s = (-x).sigmoid()
        squared = s * s
        return x * (1 - squared) / (1 + squared)


def mish_without_softplus(model: nn.Module) -> nn.Module:
    """Softplus overflows on the Neural Engine, and XNNPACK lacks it. This form has no large intermediate."""
    return replace_modules(model, nn.Mish, lambda _: SigmoidMish())


class ExpElu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.maximum(x.clamp(max=0).exp() - 1)


def elu_by_exp(model: nn.Module) -> nn.Module:
    """ONNX Runtime's exponential is vectorized and its ELU is not."""
    return replace_modules(model, nn.ELU, lambda _: ExpElu())
