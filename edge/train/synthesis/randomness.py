"""Per-sample random numbers, shaped N x 1 x 1 x 1 so that they broadcast over a batch of images."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class BatchRandom:
    count: int
    device: torch.device

    def uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, spread: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).normal_(0, spread)

    def chance(self, probability: float) -> Tensor:
        """1.0 with this probability, else 0.0."""
        return torch.empty(self.count, 1, 1, 1, device=self.device).bernoulli_(probability)

    def choice(self, options: int) -> Tensor:
        """N whole numbers below `options`."""
        return torch.randint(options, (self.count,), device=self.device)

    def axes(self, height: int, width: int, reach: tuple[float, float] = (1, 1)) -> tuple[Tensor, Tensor]:
        """The pixel centres' y (H x 1) and x (W), which span -reach to reach."""
        y, x = ((2 * torch.arange(n, device=self.device) + 1) / n - 1 for n in (height, width))
        return y[:, None] * reach[0], x * reach[1]
