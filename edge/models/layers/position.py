"""Pixels as tokens, with the sinusoidal position code of TBSRN."""

import torch
from torch import Tensor, nn

from edge.contract import LR_SIZE


def sinusoids(length: int, channels: int) -> Tensor:
    """length x channels: the sine and cosine of each position, interleaved, at falling frequencies."""
    angles = torch.arange(length)[:, None] * 10000 ** (-torch.arange(0, channels, 2) / channels)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Tokenizer(nn.Module):
    """N x C x 16 x 64 features -> N x 1024 tokens, row by row, each followed by its column's and row's code."""

    code: Tensor

    def __init__(self, position_channels: int) -> None:
        super().__init__()
        height, width = LR_SIZE
        columns = sinusoids(width, position_channels // 2).repeat(height, 1)
        rows = sinusoids(height, position_channels // 2).repeat_interleave(width, 0)
        self.register_buffer("code", torch.cat([columns, rows], 1)[None], persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        tokens = features.permute(0, 2, 3, 1).flatten(1, 2)
        return torch.cat([tokens, self.code.to(tokens.dtype).expand(len(tokens), -1, -1)], -1)


def to_feature_map(tokens: Tensor) -> Tensor:
    return tokens.reshape(-1, *LR_SIZE, tokens.shape[-1]).permute(0, 3, 1, 2)
