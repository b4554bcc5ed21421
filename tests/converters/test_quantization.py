"""Int8 layers."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from converters.graph.export import export_graph
from converters.graph.nodes import CONV, aten
from converters.quantization.calibration import calibrate
from converters.quantization.operators import fake_quantize
from converters.quantization.quantize import Recipe, quantization_parameters, quantize
from converters.quantization.weights import round_with_error_compensation
from edge.data.embedded import embedded_samples
from tests.tiny import tiny_pipeline


@given(st.floats(-100, 100), st.floats(0.01, 100), st.sampled_from([torch.int8, torch.uint8]))
def test_fake_quantize_keeps_zero_and_errs_by_half_a_step(low, width, dtype):
    parameters, values = quantization_parameters((low, low + width), dtype), torch.linspace(low, low + width, 1000)
    assert fake_quantize(torch.zeros(1), *parameters) == 0
    assert (fake_quantize(values, *parameters) - values).abs().max() <= parameters[0] * 0.51


def test_layers_kept_in_float_are_untouched():
    graph = export_graph(tiny_pipeline("srcnn").sr, torch.zeros(1, 3, 16, 64))
    mixed = quantize(graph, calibrate(graph, embedded_samples("calibration")[:4]), Recipe(), ["conv2"])
    assert [isinstance(conv.args[1], torch.Tensor) for conv in mixed.calls(CONV)] == [False, True, False]
    assert [relu.meta["module"] for relu in mixed.calls(aten.relu.default)] == ["relu2"]


@given(st.integers(1, 5), st.integers(0, 999))
def test_a_kernels_rounding_errors_cancel(size, seed):
    weight = 40 * torch.randn(3, 2, size, size, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    codes = round_with_error_compensation(weight)
    assert torch.equal(codes, codes.round())
    assert (codes - weight).abs().max() < 1
    assert (codes - weight).sum((2, 3)).abs().max() <= 0.5
