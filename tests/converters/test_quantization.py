"""Int8 layers."""

from concurrent.futures import ThreadPoolExecutor

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from converters.graph.export import export_graph
from converters.graph.nodes import CONV, aten, source
from converters.quantization.calibration import calibrate
from converters.quantization.int8_graph import stay_in_int8
from converters.quantization.operators import QUANTIZE, fake_quantize
from converters.quantization.quantize import Recipe, quantization_parameters, quantize
from converters.quantization.weights import round_with_error_compensation
from edge.data.embedded import embedded_samples
from edge.data.samples import stack_images
from tests.converters.networks import Layer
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


def test_rare_extremes_are_kept_on_the_way_to_the_picture_and_given_up_in_the_recognizer():
    def spiky(x, first, second):
        return second(first(x) ** 6)

    torch.manual_seed(0)
    sr, recognizer = (Layer(spiky, nn.Conv2d(3, 8, 3), nn.Conv2d(8, 3, 3)) for _ in range(2))
    recognizer.load_state_dict(sr.state_dict())
    samples = embedded_samples("calibration")[:16]
    images = torch.tensor(stack_images(samples))
    graph = export_graph(Layer(lambda x, a, b: (a(x), b(x)), sr, recognizer), images[:1])
    ranges = calibrate(graph, samples)
    first = next(module for module in sr.modules() if isinstance(module, nn.Conv2d))
    largest = (first(images) ** 6).max().item()
    in_sr, in_recognizer = (ranges[source(output).name][1] for output in graph.outputs)
    assert in_recognizer < 0.99 * largest < in_sr


def test_a_pool_between_two_layers_does_not_round_twice():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3))
    graph = export_graph(model, torch.zeros(1, 3, 16, 64))
    graph = quantize(graph, calibrate(graph, embedded_samples("calibration")[:4]), Recipe())
    stay_in_int8(graph)
    assert len({node.args[1:] for node in graph.calls(QUANTIZE)}) == 3  # the input, the middle and the output


@given(st.integers(1, 5), st.integers(0, 999))
def test_a_kernels_rounding_errors_cancel(size, seed):
    weight = 40 * torch.randn(3, 2, size, size, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    codes = round_with_error_compensation(weight)
    assert torch.equal(codes, codes.round())
    assert (codes - weight).abs().max() < 1
    assert (codes - weight).sum((2, 3)).abs().max() <= 0.5


def test_calibration_gives_the_same_ranges_on_any_number_of_threads_and_leaves_that_number():
    samples = embedded_samples("calibration")[:12]
    graph = export_graph(tiny_pipeline(), torch.tensor(stack_images(samples[:1])))
    wanted = calibrate(graph, samples)
    torch.set_num_threads(3)
    try:
        assert calibrate(graph, samples) == wanted
        with ThreadPoolExecutor(1) as new_thread:
            assert (torch.get_num_threads(), new_thread.submit(torch.get_num_threads).result()) == (3, 3)
    finally:
        torch.set_num_threads(1)
