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


class FakeQuantize(nn.Module):
    """Rounds a tensor to 256 values that span a range."""

    def __init__(self, span: Range, dtype: torch.dtype) -> None:
        super().__init__()
        low, high, limits = min(span[0], 0.0), max(span[1], 0.0), torch.iinfo(dtype)
        self.scale = float(torch.tensor(max(high - low, 1e-3) / 255))
        self.zero_point = round(limits.min - low / self.scale)
        self.arguments = (self.scale, self.zero_point, limits.min, limits.max, dtype)

    def quantize(self, x: Tensor) -> Tensor:
        return OPS.quantize_per_tensor(x, *self.arguments)

    def dequantize(self, quantized: Tensor) -> Tensor:
        return OPS.dequantize_per_tensor(quantized, *self.arguments)

    def forward(self, x: Tensor) -> Tensor:
        return self.dequantize(self.quantize(x))


class DynamicFakeQuantize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        parameters = (*OPS.choose_qparams.tensor(x, -128, 127, 2**-12, torch.int8), -128, 127, torch.int8)
        return OPS.dequantize_per_tensor.tensor(OPS.quantize_per_tensor.tensor(x, *parameters), *parameters)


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


class Int8Layer(nn.Module):
    """A convolution or linear whose weights are int8, scaled per output channel, with rounding before and after."""

    def __init__(self, layer: nn.Conv2d | nn.Linear, limit: int, before: nn.Module, after: nn.Module) -> None:
        super().__init__()
        min_scales: Tensor | float = 0
        if isinstance(before, FakeQuantize) and layer.bias is not None:
            min_scales = layer.bias.detach().abs() / before.scale / 2**30  # the bias must fit in 32 bits at that scale
        self.quantized_weight, self.scales = map(nn.Buffer, quantize_rows(layer.weight.detach(), limit, min_scales))
        self.zero_points = nn.Buffer(torch.zeros(len(self.scales), dtype=torch.int8))
        self.bias, self.before, self.after = layer.bias, before, after
        self.padding = layer.padding if isinstance(layer, nn.Conv2d) else None

    def forward(self, x: Tensor) -> Tensor:
        x = self.before(x)
        weight = OPS.dequantize_per_channel(
            self.quantized_weight, self.scales, self.zero_points, 0, -127, 127, torch.int8
        )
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
            quantized, scales = quantize_rows(rnn.get_parameter(name).detach(), 127)
            self.register_buffer(f"{name}_quantized", quantized)
            self.register_buffer(f"{name}_scales", scales[:, None])

    def forward(self, sequences: Tensor) -> tuple[Tensor, Tensor]:
        weights = {
            name: self.get_buffer(f"{name}_quantized").float() * self.get_buffer(f"{name}_scales")
            for name in self.names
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

    quantizer = partial(FakeQuantize, dtype=recipe.activation_type)

    def rounding(name: str, is_linear: bool) -> tuple[nn.Module, nn.Module]:
        if recipe.weights_only:
            return nn.Identity(), nn.Identity()
        if is_linear and any(part in name for part in recipe.dynamic):
            return DynamicFakeQuantize(), nn.Identity()
        before, after = quantizer(ranges.inputs[name]), quantizer(ranges.outputs[name])
        activation = model.get_submodule(following[name]) if name in following else nn.Identity()
        if isinstance(activation, (nn.ReLU, *recipe.activations)):
            model.set_submodule(following[name], nn.Identity())
            # A ReLU is only the range of the layer's own output; any other is an int8 operator of its own.
            first = [] if isinstance(activation, nn.ReLU) else [after]
            return before, nn.Sequential(*first, activation, quantizer(ranges.outputs[following[name]]))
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
