"""Round weights to int8."""

import torch
from torch import Tensor


def round_with_error_compensation(weight: Tensor) -> Tensor:
    """Round so that the errors within each kernel cancel, at the least cost to any one weight.

    Neighbouring pixels are alike, so what reaches the output is mostly the sum of a kernel's errors.
    """
    exact = weight.reshape(*weight.shape[:2], -1)
    floors = exact.floor()
    rounded_up = (exact - floors).sum(2, keepdim=True).round()
    places = (floors - exact).argsort(2).argsort(2)  # the largest fraction first
    return (floors + (places < rounded_up)).view_as(weight)


def quantize_rows(weight: Tensor, limit: int, min_scales: Tensor | float = 0) -> tuple[Tensor, Tensor]:
    """Int8 weights within +-`limit`, and a scale for each output channel."""
    scales = (weight.flatten(1).abs().amax(1).clamp(min=1e-6) / limit).maximum(torch.as_tensor(min_scales))
    exact = (weight.flatten(1) / scales[:, None]).view_as(weight)
    return round_with_error_compensation(exact).clamp(-limit, limit).to(torch.int8), scales
