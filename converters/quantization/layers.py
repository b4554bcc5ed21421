"""Int8 convolutions and linears, written in the quantize and dequantize operators of PyTorch's PT2E flow.

They go in module by module, before export, so that calibration runs in batches and a single layer can be tried in
int8, or kept in float, without tracing anything again.
"""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
import torch.ao.quantization.fx._decomposed  # registers the operators
from torch import Tensor, nn
from torch.nn import functional as F

from converters.quantization.calibration import Range, Ranges

OPS = torch.ops.quantized_decomposed


@dataclass(frozen=True)
class Recipe:
    """What a runtime's int8 kernels can do."""

    weight_limit: int = 127
    activation_type: torch.dtype = torch.int8
    weights_only: bool = False
    activations: tuple[type[nn.Module], ...] = ()  # beside ReLU, those that it runs on a layer's int8 output
    float_linear_outputs: bool = False  # it has a product of int8 tensors that gives floats
    dynamic: tuple[str, ...] = ()  # linears with one of these in their name find their input's range at run time


class Grid(nn.Module):
    """Rounds a tensor to 256 values that span a range."""

    def __init__(self, span: Range, dtype: torch.dtype) -> None:
        super().__init__()
        low, high, limits = min(span[0], 0.0), max(span[1], 0.0), torch.iinfo(dtype)
        self.scale = float(torch.tensor(max(high - low, 1e-3) / 255))
        self.zero_point = round(limits.min - low / self.scale)
        self.arguments = (self.scale, self.zero_point, limits.min, limits.max, dtype)

    def encode(self, x: Tensor) -> Tensor:
        return OPS.quantize_per_tensor(x, *self.arguments)

    def decode(self, codes: Tensor) -> Tensor:
        return OPS.dequantize_per_tensor(codes, *self.arguments)

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x))


class DynamicGrid(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        grid = (*OPS.choose_qparams.tensor(x, -128, 127, 2**-12, torch.int8), -128, 127, torch.int8)
        return OPS.dequantize_per_tensor.tensor(OPS.quantize_per_tensor.tensor(x, *grid), *grid)


def rounded_together(weight: Tensor) -> Tensor:
    """Round so that the errors within each kernel cancel, at the least cost to any one weight.

    Neighbouring pixels are alike, so what reaches the output is mostly the sum of a kernel's errors.
    """
    exact = weight.reshape(*weight.shape[:2], -1)
    floors = exact.floor()
    rounded_up = (exact - floors).sum(2, keepdim=True).round()
    places = (floors - exact).argsort(2).argsort(2)  # the largest fraction first
    return (floors + (places < rounded_up)).view_as(weight)


class Int8Layer(nn.Module):
    """A convolution or linear whose weights are int8, scaled per output channel, with rounding before and after."""

    def __init__(self, layer: nn.Conv2d | nn.Linear, limit: int, before: nn.Module, after: nn.Module) -> None:
        super().__init__()
        weight = layer.weight.detach()
        scales = weight.flatten(1).abs().amax(1).clamp(min=1e-6) / limit
        if isinstance(before, Grid) and layer.bias is not None:  # the bias must fit in 32 bits at the product's scale
            scales = scales.maximum(layer.bias.detach().abs() / before.scale / 2**30)
        self.scales = nn.Buffer(scales)
        self.zero_points = nn.Buffer(torch.zeros(len(weight), dtype=torch.int8))
        exact = (weight.flatten(1) / scales[:, None]).view_as(weight)
        self.codes = nn.Buffer(rounded_together(exact).clamp(-limit, limit).to(torch.int8))
        self.bias, self.before, self.after = layer.bias, before, after
        self.padding = layer.padding if isinstance(layer, nn.Conv2d) else None

    def forward(self, x: Tensor) -> Tensor:
        x = self.before(x)
        weight = OPS.dequantize_per_channel(self.codes, self.scales, self.zero_points, 0, -127, 127, torch.int8)
        return self.after(
            F.linear(x, weight, self.bias)
            if self.padding is None
            else F.conv2d(x, weight, self.bias, padding=self.padding)
        )


class Int8Rnn(nn.Module):
    """An LSTM or GRU that runs in float, on weights that are stored in int8: ONNX's operators take floats only."""

    def __init__(self, rnn: nn.RNNBase) -> None:
        super().__init__()
        self.rnn, self.names = rnn, [name for name, _ in rnn.named_parameters() if name.startswith("weight")]
        for name in self.names:
            weight = rnn.get_parameter(name)
            scales = weight.abs().amax(1, keepdim=True).clamp(min=1e-6) / 127
            self.register_buffer(f"{name}_scales", scales)
            self.register_buffer(f"{name}_codes", (weight / scales).round().to(torch.int8))

    def forward(self, sequences: Tensor) -> tuple[Tensor, Tensor]:
        weights = {
            name: self.get_buffer(f"{name}_codes").float() * self.get_buffer(f"{name}_scales") for name in self.names
        }
        return torch.func.functional_call(self.rnn, weights, sequences)


def quantizable(model: nn.Module) -> dict[str, nn.Conv2d | nn.Linear | nn.RNNBase]:
    kinds = nn.Conv2d, nn.Linear, nn.RNNBase
    return {name: module for name, module in model.named_modules() if isinstance(module, kinds)}


def quantize(model: nn.Module, ranges: Ranges, recipe: Recipe, keep_float: Collection[str] = ()) -> nn.Module:
    model = copy.deepcopy(model)
    following = {
        f"{prefix}.{first}": f"{prefix}.{second}"
        for prefix, layers in model.named_modules()
        if isinstance(layers, nn.Sequential)
        for first, second in pairwise(name for name, _ in layers.named_children())
    }

    grid = partial(Grid, dtype=recipe.activation_type)

    def rounding(name: str, is_linear: bool) -> tuple[nn.Module, nn.Module]:
        if recipe.weights_only:
            return nn.Identity(), nn.Identity()
        if is_linear and any(part in name for part in recipe.dynamic):
            return DynamicGrid(), nn.Identity()
        before, after = grid(ranges.inputs[name]), grid(ranges.outputs[name])
        activation = model.get_submodule(following[name]) if name in following else nn.Identity()
        if isinstance(activation, (nn.ReLU, *recipe.activations)):
            model.set_submodule(following[name], nn.Identity())
            # A ReLU is only the range of the layer's own output; any other is an int8 operator of its own.
            first = [] if isinstance(activation, nn.ReLU) else [after]
            return before, nn.Sequential(*first, activation, grid(ranges.outputs[following[name]]))
        return before, nn.Identity() if is_linear and recipe.float_linear_outputs else after

    for name, layer in quantizable(model).items():
        if name in keep_float:
            continue
        if isinstance(layer, nn.RNNBase):
            model.set_submodule(name, Int8Rnn(layer))
        else:
            before, after = rounding(name, isinstance(layer, nn.Linear))
            model.set_submodule(name, Int8Layer(layer, recipe.weight_limit, before, after))
    return model
