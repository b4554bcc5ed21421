"""The quantize and dequantize operators of PyTorch's PT2E flow, which all three formats' exporters understand."""

import torch
import torch.ao.quantization.fx._decomposed  # registers the operators
from torch import Tensor

OPS = torch.ops.quantized_decomposed
QUANTIZE, DEQUANTIZE = OPS.quantize_per_tensor.default, OPS.dequantize_per_tensor.default
DEQUANTIZE_ROWS, DEQUANTIZE_WEIGHT = OPS.dequantize_per_token.default, OPS.dequantize_per_channel.default


def fake_quantize(x: Tensor, *parameters: object) -> Tensor:
    """Round to 256 values. The parameters are the scale, the zero point, the two limits and the integer type."""
    return DEQUANTIZE(QUANTIZE(x, *parameters), *parameters)


def fake_quantize_rows(x: Tensor) -> Tensor:
    """Dynamic quantization: each row's range is found at run time."""
    parameters = (*OPS.choose_qparams_per_token_asymmetric(x, torch.int8), -128, 127, torch.int8)
    return DEQUANTIZE_ROWS(OPS.quantize_per_token(x, *parameters), *parameters, torch.float32)


def dequantize_weight(values: Tensor, scales: Tensor) -> Tensor:
    return DEQUANTIZE_WEIGHT(values, scales, torch.zeros(len(scales), dtype=torch.int8), 0, -127, 127, torch.int8)
