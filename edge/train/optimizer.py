"""Muon for the hidden weight matrices, AdamW for the rest."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

WEIGHT_DECAY = 0.1
WARM_UP, FULL_RATE = 0.02, 0.3  # shares of the run


def rate_at(progress: float) -> float:
    """The share of the peak learning rate: up, level, then straight down to nearly nothing."""
    return max(min(progress / WARM_UP, 1, (1 - progress) / (1 - FULL_RATE)), 0.005)


def _as_matrix(tensor: Tensor) -> Tensor:
    """A view, not a copy: convolutions are trained channels-last."""
    return tensor.permute(0, 2, 3, 1).view(len(tensor), -1) if tensor.ndim == 4 else tensor


class _WithoutBf16(TorchFunctionMode):
    """torch's Muon always multiplies in bf16, which is many times slower than fp32 on a processor that lacks it."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.to and kwargs.get("dtype") is torch.bfloat16:
            kwargs |= {"dtype": torch.float32}
        return func(*args, **kwargs)


class Optimizer:
    """torch's Muon takes matrices only, so it updates flat views of the convolutions' kernels."""

    def __init__(self, model: nn.Module, peak_lr: float, bf16: bool) -> None:
        self.peak_lr, self.precision = peak_lr, nullcontext() if bf16 else _WithoutBf16()
        trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        self.hidden = [
            p for name, p in trained.items() if p.ndim > 1 and min(p.shape[:2]) >= 16 and ".stn." not in name
        ]
        self.matrices = [_as_matrix(parameter.detach()) for parameter in self.hidden]
        others = [parameter for parameter in trained.values() if not any(parameter is p for p in self.hidden)]
        self.parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, peak_lr, (0.9, 0.98), weight_decay=0)]
        if self.matrices:
            self.parts.append(torch.optim.Muon(self.matrices, peak_lr, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"))

    def step(self, progress: float) -> None:
        for parameter, matrix in zip(self.hidden, self.matrices, strict=True):
            gradient = parameter.grad
            matrix.grad = None if gradient is None else gradient.movedim(1, -1).reshape(matrix.shape)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = self.peak_lr * rate_at(progress)
            with self.precision:
                part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
