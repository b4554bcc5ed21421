"""Rewrites of layer norms."""

import torch
from torch import Tensor, nn

from converters.rewrites.layers import as_linear, composed, linear
from edge.models.layers.decoder import Decoder
from edge.models.layers.std_norm import STD_FLOOR, StdNorm
from edge.models.replace import replace_modules


def fold_norm_weights(model: nn.Module) -> nn.Module:
    """In ESTISR's decoder, each norm's scale and shift move into the linears that read it."""

    def absorb(norm: nn.LayerNorm, reader: nn.Module) -> nn.Linear:
        return composed(linear(norm.weight.diag(), norm.bias), as_linear(reader))

    def bare(norm: nn.LayerNorm) -> nn.LayerNorm:
        return nn.LayerNorm(len(norm.weight), norm.eps, elementwise_affine=False)

    def fold(decoder: Decoder) -> nn.Module:
        for layer in decoder.stack():
            for index in range(3):
                layer.attention.linears[index] = absorb(layer.attention_norm, layer.attention.linears[index])
            layer.feed_forward[0] = absorb(layer.feed_forward_norm, layer.feed_forward[0])
        decoder.output = absorb(decoder.norm, decoder.output)
        return replace_modules(decoder, nn.LayerNorm, bare)

    return replace_modules(model, Decoder, fold)


class RmsNorm(nn.Module):
    def __init__(self, eps: float) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + self.eps)


class Centre(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x - x.mean(-1, keepdim=True)


def keep_tokens_centred(model: nn.Module) -> nn.Module:
    """XNNPACK has no layer norm. If all that is added to the tokens has mean zero, a norm only has to scale them.

    It follows `fold_norm_weights`.
    """

    def centred(module: nn.Module) -> nn.Linear:
        writer = as_linear(module)
        return linear(writer.weight - writer.weight.mean(0), writer.bias - writer.bias.mean())

    def centre(decoder: Decoder) -> nn.Module:
        decoder.add_module("tokenizer", nn.Sequential(decoder.tokenizer, Centre()))
        for layer in decoder.stack():
            layer.attention.linears[3] = centred(layer.attention.linears[3])
            layer.feed_forward[2] = centred(layer.feed_forward[2])
        return replace_modules(decoder, nn.LayerNorm, lambda norm: RmsNorm(norm.eps))

    return replace_modules(model, Decoder, centre)


class StdNormByMeans(nn.Module):
    def __init__(self, norm: StdNorm) -> None:
        super().__init__()
        width = len(norm.a_2)
        unbiasing = (width / (width - 1)) ** 0.5
        self.scale, self.shift = nn.Buffer(norm.a_2.detach() / unbiasing), nn.Buffer(norm.b_2.detach())
        self.floor = STD_FLOOR / unbiasing

    def forward(self, x: Tensor) -> Tensor:
        x = x - x.mean(-1, keepdim=True)
        return x / ((x * x).mean(-1, keepdim=True).sqrt() + self.floor) * self.scale + self.shift


def std_norm_by_means(model: nn.Module) -> nn.Module:
    """No mobile runtime has a fast standard deviation."""
    return replace_modules(model, StdNorm, StdNormByMeans)


class RowNorm(nn.Module):
    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x.flatten(0, -2)).reshape(x.shape)


def norms_on_rows(model: nn.Module) -> nn.Module:
    """In three dimensions ONNX Runtime fuses a sum and a norm into one operator, ten times as slow as the two."""
    return replace_modules(model, nn.LayerNorm, RowNorm)
