"""Int8 layers."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from converters.quantization.calibration import calibrate
from converters.quantization.layers import FakeQuantize, Int8Layer, Recipe, quantize, round_with_error_compensation
from converters.rewrites import apply_rewrites
from converters.targets import target_named
from edge.data.embedded import embedded_samples
from tests.tiny import tiny_pipeline


@given(st.floats(-100, 100), st.floats(0.01, 100), st.sampled_from([torch.int8, torch.uint8]))
def test_fake_quantize_keeps_zero_and_errs_by_half_a_step(low, width, dtype):
    grid, values = FakeQuantize((low, low + width), dtype), torch.linspace(low, low + width, 1000)
    assert grid(torch.zeros(1)) == 0
    assert (grid(values) - values).abs().max() <= grid.scale * 0.51


def test_layers_kept_in_float_are_untouched():
    model = apply_rewrites(tiny_pipeline("srcnn"), target_named("executorch").rewrites)
    mixed = quantize(model, calibrate(model, embedded_samples("calibration")[:4]), Recipe(), ["sr.conv2"])
    assert [type(getattr(mixed.sr, f"conv{n}")) for n in (1, 2, 3)] == [Int8Layer, nn.Conv2d, Int8Layer]
    assert type(mixed.sr.relu2) is nn.ReLU


@given(st.integers(1, 5), st.integers(0, 999))
def test_a_kernels_rounding_errors_cancel(size, seed):
    weight = 40 * torch.randn(3, 2, size, size, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    codes = round_with_error_compensation(weight)
    assert torch.equal(codes, codes.round())
    assert (codes - weight).abs().max() < 1
    assert (codes - weight).sum((2, 3)).abs().max() <= 0.5
