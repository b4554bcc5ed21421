"""Int8 layers in the exact forms that ONNX Runtime runs on its integer kernels.

It is meant to find them behind any quantize and dequantize nodes, but with a float bias or a transposed weight it
does not, and then dequantizes the weights at every run.
"""

import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic

from converters.quantization.layers import FakeQuantize, Int8Layer
from edge.models.replace import replace_modules


def _constants(quantizer: FakeQuantize) -> tuple[nn.Buffer, nn.Buffer]:
    return nn.Buffer(torch.tensor(quantizer.scale)), nn.Buffer(torch.tensor(quantizer.zero_point, dtype=torch.uint8))


class IntegerLayer(nn.Module):
    def __init__(self, layer: Int8Layer) -> None:
        super().__init__()
        assert isinstance(layer.before, FakeQuantize) and layer.bias is not None
        self.before, self.after, self.padding = layer.before, layer.after, layer.padding
        self.quantized_weight, self.scales, self.zeros = map(
            nn.Buffer, (layer.quantized_weight, layer.scales, layer.zero_points)
        )
        self.bias_scales = nn.Buffer(layer.scales * layer.before.scale)
        self.bias = nn.Buffer((layer.bias / self.bias_scales).round().int())


def _dequantized(quantized_weight: Tensor, *parameters: Tensor) -> Tensor:
    return symbolic(
        "DequantizeLinear",
        (quantized_weight, *parameters),
        {"axis": 0},
        dtype=torch.float32,
        shape=quantized_weight.shape,
    )


class IntegerLinear(IntegerLayer):
    """A Gemm of three dequantized inputs, which becomes one integer product with the scale and bias applied."""

    def forward(self, x: Tensor) -> Tensor:
        rows = self.before.dequantize(self.before.quantize(x).reshape(-1, x.shape[-1]))
        weight, bias = (
            _dequantized(self.quantized_weight, self.scales, self.zeros),
            _dequantized(self.bias, self.bias_scales),
        )
        shape = (len(rows), len(weight))
        product = symbolic("Gemm", (rows, weight, bias), {"transB": 1}, dtype=torch.float32, shape=shape)
        return self.after(product).reshape(*x.shape[:-1], -1)


class IntegerConv(IntegerLayer):
    def __init__(self, layer: Int8Layer) -> None:
        super().__init__(layer)
        # The first quantizer after the convolution is its output's. A ReLU before that is implied by its range.
        steps = list(layer.after) if isinstance(layer.after, nn.Sequential) else [layer.after]
        place, self.quantizer = next(
            (place, step) for place, step in enumerate(steps) if isinstance(step, FakeQuantize)
        )
        self.after = nn.Sequential(*steps[place + 1 :])
        self.output_scale, self.output_zero = _constants(self.quantizer)
        self.input_scale, self.input_zero = _constants(self.before)

    def forward(self, x: Tensor) -> Tensor:
        assert self.padding is not None
        kernel, pads = self.quantized_weight.shape[2:], list(map(int, self.padding))
        sizes = [size + 2 * pad - taps + 1 for size, pad, taps in zip(x.shape[2:], pads, kernel, strict=True)]
        inputs = (
            self.before.quantize(x),
            self.input_scale,
            self.input_zero,
            self.quantized_weight,
            self.scales,
            self.zeros,
        )
        output = symbolic(
            "QLinearConv",
            (*inputs, self.output_scale, self.output_zero, self.bias),
            {"pads": pads * 2},
            dtype=torch.uint8,
            shape=(len(x), len(self.quantized_weight), *sizes),
        )
        return self.after(self.quantizer.dequantize(output))


def with_integer_operators(model: nn.Module) -> nn.Module:
    """For export only: torch cannot run the result."""
    return replace_modules(
        model, Int8Layer, lambda layer: (IntegerLinear if layer.padding is None else IntegerConv)(layer)
    )
