"""Rewrites of convolutions and what follows them."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from edge.models.layers.upsampler import Upsampler
from edge.models.replace import replace_modules


def fold_batch_norms(model: nn.Module) -> nn.Module:
    def fold(layers: nn.Sequential) -> nn.Module:
        for (name, layer), (norm_name, norm) in pairwise(list(layers.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(layers, name, fuse_conv_bn_eval(layer, norm))
            elif isinstance(layer, nn.Linear) and isinstance(norm, nn.BatchNorm1d):
                setattr(layers, name, fuse_linear_bn_eval(layer, norm))
            else:
                continue
            delattr(layers, norm_name)
        return layers

    return replace_modules(model, nn.Sequential, fold)


def shuffle_last(model: nn.Module) -> nn.Module:
    """The 9x9 convolution after the pixel shuffle becomes a 5x5 before it.

    Three output channels leave most of a vector register idle and twelve do not, and the shuffle then moves 12
    channels instead of 256.
    """

    def move(tail: Upsampler) -> nn.Module:
        last = tail.paint
        # One 10x10 kernel for each of the four output phases, which then splits by input phase.
        phases = [F.pad(last.weight, (x, 1 - x, y, 1 - y)) for y in range(2) for x in range(2)]
        weight = F.pixel_unshuffle(torch.stack(phases, 1).flatten(0, 1), 2)
        early = nn.Conv2d(weight.shape[1], weight.shape[0], 5, padding=2).to(weight)
        early.load_state_dict({"weight": weight, "bias": last.state_dict()["bias"].repeat_interleave(4)})
        result = nn.Sequential(tail.widen, tail.activation)
        result.add_module("paint", early)
        result.add_module("shuffle", tail.shuffle)
        return result

    return replace_modules(model, Upsampler, move)


class ShuffleByTranspose(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        phases = x.reshape(-1, 2, 2, height, width).permute(0, 3, 1, 4, 2)
        return phases.reshape(batch, channels // 4, 2 * height, 2 * width)


def transpose_for_shuffle(model: nn.Module) -> nn.Module:
    """XNNPACK has no pixel shuffle, but it has the transpose that one is."""
    return replace_modules(model, nn.PixelShuffle, lambda _: ShuffleByTranspose())
