"""No rewrite changes an output."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from converters.command import PRECISIONS
from converters.rewrites import apply_rewrites
from converters.rewrites.activations import elu_by_exp, mish_without_softplus
from converters.rewrites.convolutions import shuffle_last, transpose_for_shuffle
from converters.rewrites.recurrence import unroll_recurrences, unroll_recurrences_on_short_axes
from converters.rewrites.resampling import resize_by_matrices
from converters.targets import target_named
from edge.models.layers.resize import Resize
from edge.models.layers.upsampler import Upsampler
from tests.tiny import VARIANTS, tiny_pipeline


@pytest.mark.parametrize("target", PRECISIONS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_no_rewrite_changes_an_output_or_its_input_model(target, variant):
    model = tiny_pipeline(**VARIANTS[variant]).requires_grad_(False)
    image = nn.functional.interpolate(torch.rand(3, 3, 4, 16), (16, 64), mode="bilinear")

    def outputs(form):  # in float64, so that the difference is the rewrite's and not the arithmetic's
        return copy.deepcopy(form).double()(image.double())

    wanted, fingerprint, form = outputs(model), model.fingerprint(), model
    for rewrite in target_named(target).rewrites:
        form = apply_rewrites(form, [rewrite])
        torch.testing.assert_close(outputs(form), wanted, atol=2e-5, rtol=0, msg=f"after {rewrite.__name__}")
    assert model.fingerprint() == fingerprint


def test_every_rewrite_finds_something_to_rewrite():
    for target in PRECISIONS:
        idle = set(rewrites := target_named(target).rewrites)
        for settings in VARIANTS.values():
            form = tiny_pipeline(**settings)
            for rewrite in rewrites:
                before, form = repr(form), rewrite(form)
                idle -= {rewrite} if repr(form) != before else set()
        assert not idle


@given(st.sampled_from([nn.LSTM, nn.GRU]), st.integers(1, 4), st.integers(1, 9), st.integers(1, 5), st.integers(1, 5))
def test_unrolling_is_exact_at_any_size(kind, batch, length, inputs, hidden):
    torch.manual_seed(0)
    rnn = kind(inputs, hidden, bidirectional=True, batch_first=True).double()
    nn.init.normal_(rnn.bias_hh_l0_reverse, std=3)
    ends = torch.zeros(batch, length, inputs, dtype=torch.float64)
    ends[:, 0], ends[:, -1] = 1, -2
    for sequences in ends, torch.randn_like(ends):
        for unroll in unroll_recurrences, unroll_recurrences_on_short_axes:
            torch.testing.assert_close(unroll(rnn)(sequences)[0], rnn(sequences)[0], atol=1e-12, rtol=0)


@given(st.integers(1, 5), st.integers(1, 4), st.integers(1, 7), st.integers(1, 7))
def test_the_shuffle_moves_exactly_borders_included(channels, outputs, height, width):
    torch.manual_seed(0)
    tail, x = Upsampler(channels, outputs, nn.Mish()).double(), torch.randn(2, channels, height, width).double()
    torch.testing.assert_close(shuffle_last(tail)(x), tail(x), atol=1e-12, rtol=0)


def test_the_shuffle_keeps_torchs_channel_order():
    counting = torch.arange(2 * 12 * 3 * 5.0).view(2, 12, 3, 5)
    assert torch.equal(transpose_for_shuffle(nn.PixelShuffle(2))(counting), nn.PixelShuffle(2)(counting))


def test_the_resize_is_bicubic_on_one_pixel_stripes():
    resize, stripes = Resize((32, 128), (32, 100)), (torch.arange(128.0) % 2).expand(1, 1, 32, 128)
    torch.testing.assert_close(resize_by_matrices(resize)(stripes), resize(stripes), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("rewrite", "activation"), [(mish_without_softplus, nn.Mish()), (elu_by_exp, nn.ELU())])
def test_activations_hold_in_fp16_far_from_zero(rewrite, activation):
    x = torch.tensor([-50, -11, -10, -1, 0, 1, 10, 11, 50.0])
    torch.testing.assert_close(rewrite(activation)(x.half()).float(), activation(x), atol=2e-3, rtol=1e-3)
