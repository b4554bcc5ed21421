"""No rewrite changes an output, and each keeps to its precondition."""

import copy
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from converters.command import PRECISIONS
from converters.graph.export import export_graph
from converters.graph.graph import Graph
from converters.graph.nodes import CONV, PERMUTE, aten
from converters.rewrites import apply_rewrites
from converters.rewrites.activations import elu_by_exp, mish_without_softplus
from converters.rewrites.convolutions import shuffle_last, widen_by_stride
from converters.rewrites.layouts import merge_layouts, transpose_for_shuffle, transpose_operands_once
from converters.rewrites.norms import means_as_pools, means_as_products, simplify_means
from converters.rewrites.recurrence import Loop, LoopOnShortAxes, split_recurrences, unroll_recurrences
from converters.targets import target_named
from tests.converters import networks
from tests.converters.networks import Layer, random_network
from tests.tiny import VARIANTS, enliven, tiny_pipeline

SEEDS = range(24)


def assert_computes(graph, wanted, *inputs, atol=1e-9, after=""):
    wanted = (wanted,) if isinstance(wanted, torch.Tensor) else tuple(wanted)
    torch.testing.assert_close(
        graph.to_module()(*inputs), wanted, atol=atol, rtol=0, msg=lambda text: f"{after} {text}"
    )


@cache
def exported(name):
    """In float64, so that a difference is the rewrite's and not the arithmetic's."""
    model = (tiny_pipeline(**VARIANTS[name]) if name in VARIANTS else random_network(name)).double()
    image = F.interpolate(torch.rand(1, 3, 4, 16), (16, 64) if name in VARIANTS else (24, 24), mode="bilinear").double()
    return export_graph(model, image), image, model.requires_grad_(False)(image)


@pytest.mark.parametrize("name", [*VARIANTS, *SEEDS])
def test_no_rewrite_changes_an_output_or_the_graph_that_it_is_given(name):
    first, image, wanted = exported(name)
    for target in PRECISIONS:
        graph = first
        for rewrite in target_named(target).rewrites:
            before, graph = graph, apply_rewrites(graph, [rewrite])
            if not graph.is_same_as(before):
                assert_computes(graph, wanted, image, after=rewrite.__name__)
    assert_computes(first, wanted, image)


def test_exporting_leaves_a_model_as_it_was():
    model = tiny_pipeline().train()
    model.recognizer.cnn.eval()
    before = copy.deepcopy(model)
    export_graph(model, torch.zeros(1, 3, 16, 64))
    assert model.fingerprint() == before.fingerprint()
    assert [part.training for part in model.modules()] == [part.training for part in before.modules()]


def chain(*convolutions):
    return nn.Sequential(*(nn.Conv2d(*sizes, **settings) for *sizes, settings in convolutions))


def shared_middle(x, first, second):
    middle = first(x)
    return second(middle) * middle


# Each with the convolutions that should be left of it.
BLOCKS = {
    "RIRB, padded first": (lambda: networks.rirb(4, padding_first=True), 1),
    "RIRB, padded at the 3x3": (lambda: networks.rirb(4), 1),
    "RepVGG": (lambda: networks.repvgg(4), 1),
    "RepVGG with a stride": (lambda: networks.repvgg(4, stride=2), 1),
    "depthwise RepVGG": (lambda: networks.repvgg(4, groups=4), 1),
    "RepSR": (lambda: networks.repsr(4), 1),
    "ECB": (lambda: networks.ecb(4), 1),
    "two RIRBs": (lambda: nn.Sequential(networks.rirb(4), networks.rirb(4)), 2),
    "two padded 3x3": (lambda: chain((4, 16, 3, {"padding": 1}), (16, 4, 3, {"padding": 1})), 2),
    "depthwise, then pointwise": (lambda: chain((4, 4, 3, {"groups": 4}), (4, 4, 1, {})), 2),
    "reflected between": (lambda: chain((4, 8, 1, {}), (8, 4, 3, {"padding": 1, "padding_mode": "reflect"})), 2),
    "wrapped between": (lambda: chain((4, 8, 1, {}), (8, 4, 3, {"padding": 1, "padding_mode": "circular"})), 2),
    "an activation between": (lambda: nn.Sequential(nn.Conv2d(4, 8, 1), nn.ReLU(), nn.Conv2d(8, 4, 3)), 2),
    "the middle is used again": (lambda: Layer(shared_middle, nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)), 2),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_blocks_are_fused_by_their_structure_and_only_where_that_is_exact_and_cheaper(name):
    torch.manual_seed(0)
    build, convolutions = BLOCKS[name]
    block, x = enliven(build()).double().eval(), torch.randn(1, 4, 7, 10).double()
    graph = export_graph(block, x)
    before = len(list(graph.calls(CONV)))
    graph = apply_rewrites(graph, target_named("onnx").rewrites)
    assert len(list(graph.calls(CONV))) == convolutions
    assert len(graph.fused) == convolutions * (convolutions < before)
    assert_computes(graph, block(x).detach(), x)


sizes = st.integers(1, 4)


@given(st.sampled_from([nn.LSTM, nn.GRU]), st.tuples(*[sizes] * 4), st.integers(1, 3), st.tuples(*[st.booleans()] * 3))
def test_unrolling_is_exact_for_any_recurrence_with_its_first_and_last_states(kind, size, layers, switches):
    torch.manual_seed(0)
    (*outer, inputs, hidden), (has_bias, is_batch_first, is_bidirectional) = size, switches
    rnn = kind(inputs, hidden, layers, has_bias, is_batch_first, bidirectional=is_bidirectional).double()
    sequences = torch.randn(*outer, inputs).double()
    state = torch.randn(layers * (1 + is_bidirectional), outer[not is_batch_first], hidden).double()

    def run(x, state):
        outputs, last = rnn(x, (state, 2 * state) if kind is nn.LSTM else state)
        return outputs, *(last if kind is nn.LSTM else [last])

    for loop in Loop, LoopOnShortAxes:
        graph = apply_rewrites(Graph.record(run, sequences, state), [split_recurrences])
        unroll_recurrences(graph, loop)
        assert sum(isinstance(node.target, Loop) for node in graph.nodes) == layers
        assert_computes(graph, [part.detach() for part in run(sequences, state)], sequences, state)


def test_an_lstm_with_projections_is_left_alone():
    rnn, x = nn.LSTM(3, 4, proj_size=2, batch_first=True), torch.rand(1, 5, 3)
    graph = export_graph(Layer(lambda x, rnn: rnn(x)[0], rnn), x)
    assert apply_rewrites(graph, [split_recurrences, unroll_recurrences]).is_same_as(graph)


@given(st.integers(2, 4), st.sampled_from([1, 3, 5, 9]), st.integers(1, 4), st.tuples(sizes, sizes, sizes))
def test_a_shuffle_of_any_factor_moves_exactly_borders_included(factor, taps, outputs, size):
    torch.manual_seed(0)
    conv, x = nn.Conv2d(size[0], outputs, taps).double(), torch.randn(2, size[0] * factor**2, *size[1:]).double()

    def tail(x):
        return (F.conv2d(F.pixel_shuffle(x, factor), conv.weight, conv.bias, padding=taps // 2),)

    graph = apply_rewrites(Graph.record(tail, x), [shuffle_last])
    assert taps < 9 or graph.outputs[0].target == aten.pixel_shuffle.default
    assert_computes(apply_rewrites(graph, [transpose_for_shuffle]), tail(x)[0].detach(), x)


@given(st.lists(st.tuples(st.permutations([2, 3, 4, 6]), st.permutations(range(4))), min_size=1, max_size=3))
def test_any_chain_of_layouts_keeps_its_order_and_gets_no_longer(steps):
    def move(x):
        for size, order in steps:
            x = x.reshape(size).permute(order)
        return (x + 1,)

    counting = torch.arange(144.0)
    graph = apply_rewrites(Graph.record(move, counting), [merge_layouts])
    assert len(list(graph.calls(PERMUTE))) <= len(steps)
    assert_computes(graph, move(counting), counting, atol=0)


@given(st.permutations([2, 3, 4]), st.permutations(range(3)), st.sampled_from([(2, 3, 4), (4, 2, 3), (2, 2, 6)]))
def test_a_products_operand_keeps_its_order_with_one_transpose(size, order, operand_size):
    def product(x):
        operand = x.reshape(1, *size).permute(0, *(axis + 1 for axis in order)).reshape(operand_size)
        return (torch.bmm(operand, operand.transpose(1, 2)),)

    counting = torch.arange(24.0)
    graph = apply_rewrites(Graph.record(product, counting), [transpose_operands_once])
    assert_computes(graph, product(counting), counting, atol=0)


@given(st.tuples(*[sizes] * 4), st.permutations(range(4)), st.sets(st.integers(0, 3), min_size=1), st.booleans())
def test_a_mean_along_any_axes_is_exact_as_a_pool_and_as_a_product(size, order, axes, squares):
    def mean(x):
        x = x.permute(order)
        return ((x * x if squares else x).mean(list(axes)),)

    x = torch.randn(size).double()
    for last in means_as_pools, means_as_products:
        assert_computes(apply_rewrites(Graph.record(mean, x), [simplify_means, last]), mean(x), x)


@given(st.tuples(*[st.integers(3, 5)] * 2), st.tuples(*[st.integers(0, 2)] * 2), st.tuples(sizes, sizes))
def test_a_narrow_convolution_is_widened_exactly_where_its_size_is_even(kernel, padding, size):
    conv, x = (
        nn.Conv2d(128, 3, kernel, padding=padding).double(),
        torch.randn(1, 128, size[0] + 4, size[1] + 4).double(),
    )
    graph = apply_rewrites(Graph.record(lambda x: [conv(x)], x), [widen_by_stride])
    is_even = not any(length % 2 for length in conv(x).shape[2:])
    assert [len(node.args[1]) for node in graph.calls(CONV)] == [12 if is_even else 3]
    assert_computes(graph, conv(x).detach(), x)


@pytest.mark.parametrize(("rewrite", "activation"), [(mish_without_softplus, F.mish), (elu_by_exp, F.elu)])
def test_activations_hold_in_fp16_far_from_zero(rewrite, activation):
    x = torch.tensor([-50, -11, -10, -1, 0, 1, 10, 11, 50.0])
    graph = Graph.record(lambda x: [activation(x)], x.half())
    rewritten = apply_rewrites(graph, [rewrite])
    assert not rewritten.is_same_as(graph)
    torch.testing.assert_close(rewritten.to_module()(x.half())[0].float(), activation(x), atol=2e-3, rtol=1e-3)
