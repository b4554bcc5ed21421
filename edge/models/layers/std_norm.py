"""The layer norm of TBSRN and of the papers' Transformer recognizer."""

import torch
from torch import Tensor, nn

STD_FLOOR = 1e-6


class StdNorm(nn.Module):
    """Unlike nn.LayerNorm, divides by the unbiased standard deviation, with its floor outside the root."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.a_2 = nn.Parameter(torch.ones(width))
        self.b_2 = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return self.a_2 * (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + STD_FLOOR) + self.b_2
