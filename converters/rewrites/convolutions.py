"""Rewrites of a convolution and the pixel shuffle or the padding before it."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from converters.graph.graph import Graph
from converters.graph.nodes import CONV, arguments, aten, has_constant_weights, is_private_call, shape, source
from converters.rewrites.layouts import SHUFFLE

VECTOR_WIDTH = 16  # output channels that a convolution's kernel computes at once
MIN_WIDENED_KERNEL = 1024  # weights for each output; a smaller convolution saves less than a shuffle costs


def _reach_before_shuffle(taps: int, factor: int) -> int:
    return math.ceil(taps // 2 / factor)


def _convolve_then_shuffle(x: Tensor, weight: Tensor, bias: Tensor, factor: int) -> Tensor:
    taps = weight.shape[2]
    reach = _reach_before_shuffle(taps, factor)
    start, spare = factor * reach - taps // 2, factor * (2 * reach + 1) - taps
    # One large kernel for each of the output's phases, which then splits by the input's phases.
    offsets = range(start, start + factor)
    phases = [F.pad(weight, (left, spare - left, top, spare - top)) for top in offsets for left in offsets]
    early = F.pixel_unshuffle(torch.stack(phases, 1).flatten(0, 1), factor)
    return F.pixel_shuffle(F.conv2d(x, early, bias.repeat_interleave(factor**2), padding=reach), factor)


def shuffle_last(graph: Graph) -> None:
    """A convolution with few outputs moves in front of a pixel shuffle: a 9x9 with three becomes a 5x5 with twelve.

    Three outputs leave most of a vector register idle, and the shuffle then moves far fewer channels. The kernel must
    be square and odd, and keep the image's size.
    """
    for conv in graph.calls(CONV):
        shuffle, weight, bias, *settings = arguments(conv)
        if not (is_private_call(shuffle, SHUFFLE) and has_constant_weights(conv)):
            continue
        (outputs, _, taps, columns), factor = weight.shape, arguments(shuffle)[1]
        if taps != columns or not taps % 2 or settings != [[1, 1], [taps // 2] * 2, [1, 1], 1]:
            continue
        early_taps = 2 * _reach_before_shuffle(taps, factor) + 1
        early_cost = early_taps**2 * math.ceil(outputs * factor**2 / VECTOR_WIDTH)
        if early_cost <= taps**2 * math.ceil(outputs / VECTOR_WIDTH):
            graph.replace(conv, _convolve_then_shuffle, source(shuffle), weight, bias, factor)


def _convolve_by_phases(x: Tensor, weight: Tensor, bias: Tensor, padding: list[int]) -> Tensor:
    phases = [F.pad(weight, (left, 1 - left, top, 1 - top)) for top in (0, 1) for left in (0, 1)]
    return F.pixel_shuffle(F.conv2d(x, torch.stack(phases, 1).flatten(0, 1), bias.repeat_interleave(4), 2, padding), 2)


def widen_by_stride(graph: Graph) -> None:
    """A large convolution with few outputs computes each 2 x 2 pixels at once, as four times the channels.

    ONNX Runtime's int8 kernel computes up to 64 outputs at once. The convolution must have stride 1 and an even size.
    """
    for conv in graph.calls(CONV):
        x, weight, bias, stride, padding, dilation, groups = arguments(conv)
        if not has_constant_weights(conv) or [stride, dilation, groups] != [[1, 1], [1, 1], 1]:
            continue
        is_narrow = len(weight) <= VECTOR_WIDTH and weight[0].numel() >= MIN_WIDENED_KERNEL
        if is_narrow and not any(size % 2 for size in shape(conv)[-2:]):
            graph.replace(conv, _convolve_by_phases, x, weight, bias, padding)


def pad_by_slices(graph: Graph) -> None:
    """XNNPACK pads only with a constant. A reflected or replicated border is a few rows and columns, joined on."""

    def pad(x: Tensor, widths: list[int], reflects: bool) -> Tensor:
        for axis, (before, after) in (-1, widths[:2]), (-2, widths[2:]):
            last = x.shape[axis] - 1
            first_lines = [aten.slice(x, axis, i * reflects, i * reflects + 1) for i in range(before, 0, -1)]
            last_lines = [
                aten.slice(x, axis, last - i * reflects, last - i * reflects + 1) for i in range(1, after + 1)
            ]
            x = torch.cat([*first_lines, x, *last_lines], axis)
        return x

    for node in graph.calls(aten.reflection_pad2d.default, aten.replication_pad2d.default):
        if min(arguments(node)[1]) >= 0:
            graph.replace(node, pad, *node.args, node.target == aten.reflection_pad2d.default)
