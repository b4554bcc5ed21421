"""Per-sample random numbers, shaped N x 1 x 1 x 1 so that they broadcast over a batch of images."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class BatchRandom:
    """With `owners`, which gives each of N windows its sample, all the windows of a line get the same numbers."""

    samples: int
    device: torch.device
    owners: Tensor | None = None

    @classmethod
    def for_windows(cls, window_counts: Tensor) -> BatchRandom:
        return cls(len(window_counts), window_counts.device, torch.repeat_interleave(window_counts))

    def per_window(self, values: Tensor) -> Tensor:
        return values if self.owners is None else values[self.owners]

    def uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        return self.per_window(torch.empty(self.samples, channels, 1, 1, device=self.device).uniform_(low, high))

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, spread: float, channels: int = 1, size: tuple[int, int] = (1, 1)) -> Tensor:
        return self.per_window(torch.empty(self.samples, channels, *size, device=self.device).normal_(0, spread))

    def chance(self, probability: float | Tensor) -> Tensor:
        """1.0 with this probability, else 0.0."""
        return (self.uniform() < probability).float()

    def choice(self, options: int) -> Tensor:
        """N whole numbers below `options`."""
        return self.per_window(torch.randint(options, (self.samples,), device=self.device))


def pixel_centres(height: int, width: int, reach: tuple[float, float], device: torch.device) -> tuple[Tensor, Tensor]:
    """Their y (H x 1) and x (W), which span -reach to reach."""
    y, x = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in (height, width))
    return y[:, None] * reach[0], x * reach[1]
