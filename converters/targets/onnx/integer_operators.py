"""Int8 layers in the exact forms that ONNX Runtime runs on its integer kernels.

It is meant to find them behind any quantize and dequantize nodes, but with a float bias or a transposed weight it
does not, and then dequantizes the weights at every run.
"""

import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic

from converters.quantization.layers import Grid, Int8Layer
from edge.models.surgery import replaced


def _constants(grid: Grid) -> tuple[nn.Buffer, nn.Buffer]:
    return nn.Buffer(torch.tensor(grid.scale)), nn.Buffer(torch.tensor(grid.zero_point, dtype=torch.uint8))


class IntegerLayer(nn.Module):
    def __init__(self, layer: Int8Layer) -> None:
        super().__init__()
        assert isinstance(layer.before, Grid) and layer.bias is not None
        self.before, self.after, self.padding = layer.before, layer.after, layer.padding
        self.codes, self.scales, self.zeros = map(nn.Buffer, (layer.codes, layer.scales, layer.zero_points))
        self.bias_scales = nn.Buffer(layer.scales * layer.before.scale)
        self.bias = nn.Buffer((layer.bias / self.bias_scales).round().int())


def _dequantized(codes: Tensor, *parameters: Tensor) -> Tensor:
    return symbolic("DequantizeLinear", (codes, *parameters), {"axis": 0}, dtype=torch.float32, shape=codes.shape)


class IntegerLinear(IntegerLayer):
    """A Gemm of three dequantized inputs, which becomes one integer product with the scale and bias applied."""

    def forward(self, x: Tensor) -> Tensor:
        rows = self.before.decode(self.before.encode(x).reshape(-1, x.shape[-1]))
        weight, bias = _dequantized(self.codes, self.scales, self.zeros), _dequantized(self.bias, self.bias_scales)
        shape = (len(rows), len(weight))
        product = symbolic("Gemm", (rows, weight, bias), {"transB": 1}, dtype=torch.float32, shape=shape)
        return self.after(product).reshape(*x.shape[:-1], -1)


class IntegerConv(IntegerLayer):
    def __init__(self, layer: Int8Layer) -> None:
        super().__init__(layer)
        # The first grid after the convolution is its output's; a ReLU before that grid is implied by its range.
        steps = list(layer.after) if isinstance(layer.after, nn.Sequential) else [layer.after]
        place, self.grid = next((place, step) for place, step in enumerate(steps) if isinstance(step, Grid))
        self.after = nn.Sequential(*steps[place + 1 :])
        self.output_scale, self.output_zero = _constants(self.grid)
        self.input_scale, self.input_zero = _constants(self.before)

    def forward(self, x: Tensor) -> Tensor:
        assert self.padding is not None
        kernel, pads = self.codes.shape[2:], list(map(int, self.padding))
        sizes = [size + 2 * pad - taps + 1 for size, pad, taps in zip(x.shape[2:], pads, kernel, strict=True)]
        inputs = (self.before.encode(x), self.input_scale, self.input_zero, self.codes, self.scales, self.zeros)
        codes = symbolic(
            "QLinearConv",
            (*inputs, self.output_scale, self.output_zero, self.bias),
            {"pads": pads * 2},
            dtype=torch.uint8,
            shape=(len(x), len(self.codes), *sizes),
        )
        return self.after(self.grid.decode(codes))


def with_integer_operators(model: nn.Module) -> nn.Module:
    """For export only: torch cannot run the result."""
    return replaced(model, Int8Layer, lambda layer: (IntegerLinear if layer.padding is None else IntegerConv)(layer))
