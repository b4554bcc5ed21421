"""Int8 convolutions and linears, written in the quantize and dequantize operators of PyTorch's PT2E flow.

They go in module by module, before export, so that calibration runs in batches and a single layer can be tried in
int8, or kept in float, without tracing anything again.
"""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.ao.quantization.fx._decomposed  # registers the operators
from torch import Tensor, nn
from torch.func import functional_call

OPS = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)
CALIBRATION_BATCH = 16
Range = tuple[float, float]


@dataclass(frozen=True)
class Recipe:
    weight_limit: int = 127
    activations: tuple[type[nn.Module], ...] = ()  # those that the runtime can run on int8, straight after a layer
    float_linear_outputs: bool = False  # the runtime has a product of two int8 tensors that gives floats
    dynamic_under: str | None = None  # linears under this module find each row's range at run time


class Grid(nn.Module):
    """Rounds a tensor to 256 values that span a range."""

    def __init__(self, low: float, high: float) -> None:
        super().__init__()
        low, high = min(low, 0.0), max(high, 0.0)
        self.scale = float(torch.tensor(max(high - low, 1e-5) / 255))
        self.zero_point = round(-128 - low / self.scale)

    def forward(self, x: Tensor) -> Tensor:
        grid = (self.scale, self.zero_point, *INT8)
        return OPS.dequantize_per_tensor(OPS.quantize_per_tensor(x, *grid), *grid)


class DynamicGrid(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        grid = (*OPS.choose_qparams.tensor(x, -128, 127, 2**-12, torch.int8), *INT8)
        return OPS.dequantize_per_tensor.tensor(OPS.quantize_per_tensor.tensor(x, *grid), *grid)


class Int8Layer(nn.Module):
    """A convolution or linear with int8 weights, scaled per output channel, between two grids."""

    def __init__(self, layer: nn.Module, limit: int, before: nn.Module, after: nn.Module) -> None:
        super().__init__()
        weight = layer.get_parameter("weight").detach()
        scales = weight.flatten(1).abs().amax(1).clamp(min=1e-4) / limit
        self.scales, self.zero_points = nn.Buffer(scales), nn.Buffer(torch.zeros(len(scales), dtype=torch.int64))
        self.codes = nn.Buffer(OPS.quantize_per_channel(weight, scales, self.zero_points, 0, -127, 127, torch.int8))
        self.before, self.layer, self.after = before, layer, after
        layer.register_parameter("weight", None)

    def forward(self, x: Tensor) -> Tensor:
        weight = OPS.dequantize_per_channel(self.codes, self.scales, self.zero_points, 0, -127, 127, torch.int8)
        if isinstance(self.layer, nn.Conv2d):
            return self.after(self.layer._conv_forward(self.before(x), weight, self.layer.bias))
        return self.after(nn.functional.linear(self.before(x), weight, self.layer.bias))


def weighted_layers(model: nn.Module) -> dict[str, nn.Module]:
    return {name: module for name, module in model.named_modules() if isinstance(module, nn.Conv2d | nn.Linear)}


@torch.no_grad()
def calibrate(model: nn.Module, images: Tensor) -> dict[str, tuple[Range, Range]]:
    """The range of each leaf module's input and of its output."""
    seen: dict[str, Tensor] = {}

    def watch(name: str, module: nn.Module) -> torch.utils.hooks.RemovableHandle:
        def record(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            extremes = torch.stack([-inputs[0].amin(), inputs[0].amax(), -output.amin(), output.amax()])
            seen[name] = torch.maximum(seen.get(name, extremes), extremes)

        return module.register_forward_hook(record)

    kinds = (nn.Conv2d, nn.Linear, nn.ReLU, nn.LeakyReLU, nn.ELU)
    hooks = [watch(name, module) for name, module in model.named_modules() if isinstance(module, kinds)]
    for batch in images.split(CALIBRATION_BATCH):
        model(batch)
    for hook in hooks:
        hook.remove()
    return {name: ((-e[0].item(), e[1].item()), (-e[2].item(), e[3].item())) for name, e in seen.items()}


def quantize(model, ranges, recipe: Recipe, keep_float: Collection[str] = ()) -> nn.Module:
    model = copy.deepcopy(model)
    following = {
        f"{prefix}.{first}": f"{prefix}.{second}"
        for prefix, layers in model.named_modules()
        if isinstance(layers, nn.Sequential)
        for first, second in pairwise(name for name, _ in layers.named_children())
    }
    for name, layer in weighted_layers(model).items():
        if name in keep_float or name not in ranges:
            continue
        before: nn.Module = Grid(*ranges[name][0])
        after: nn.Module = Grid(*ranges[name][1])
        is_linear = isinstance(layer, nn.Linear)
        activation = model.get_submodule(following[name]) if name in following else None
        if is_linear and recipe.dynamic_under and name.startswith(recipe.dynamic_under):
            before, after = DynamicGrid(), nn.Identity()
        elif isinstance(activation, (nn.ReLU, *recipe.activations)):
            clamped = nn.Identity() if isinstance(activation, nn.ReLU) else after
            after = nn.Sequential(clamped, activation, Grid(*ranges[following[name]][1]))
            model.set_submodule(following[name], nn.Identity())
        elif is_linear and recipe.float_linear_outputs:
            after = nn.Identity()
        model.set_submodule(name, Int8Layer(layer, recipe.weight_limit, before, after))
    return model
