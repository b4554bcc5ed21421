"""The networks and their layers."""

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import edge
from edge.contract import PRINTABLE
from edge.models.layers.attention import DENOMINATOR_FLOOR, ShrinkingAttention
from edge.models.layers.mask import AppendMask
from edge.models.layers.rirb import RIRB
from edge.models.pipeline import RecognizerInput
from tests.tiny import extreme_images, sharpen_attention, tiny_pipeline


@given(
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(1, 6),
    st.integers(1, 7),
    st.integers(1, 7),
    st.floats(0, 30),
    st.integers(0, 999),
)
def test_a_rirb_fuses_exactly_borders_included(inputs, outputs, expansion, height, width, bias_size, seed):
    torch.manual_seed(seed)
    for block in RIRB(inputs, inputs, expansion).double(), RIRB(inputs, outputs, expansion).double():
        for conv in block.children():
            nn.init.uniform_(conv.bias, -bias_size, bias_size)
        x = torch.randn(2, inputs, height, width, dtype=torch.float64)
        fused = edge.reparameterize(block)
        assert type(fused) is nn.Conv2d
        results = [block.train(training)(x) for training in (False, True)]
        torch.testing.assert_close([fused(x)] * 2, results, atol=1e-9, rtol=0)
        gradients = [torch.autograd.grad(y.sin().sum(), list(block.parameters())) for y in results]
        torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-9)


def test_reparameterize_changes_only_the_rirbs_and_only_in_a_copy():
    model = tiny_pipeline().double()
    fused = edge.reparameterize(model)
    assert sum(isinstance(module, RIRB) for module in model.modules()) == 2
    assert {
        name for name in fused.state_dict().keys() ^ model.state_dict().keys() if not name.startswith("sr.blocks.")
    } == set()
    image = torch.rand(2, 3, 16, 64, dtype=torch.float64)
    torch.testing.assert_close(fused(image), model(image), atol=1e-9, rtol=0)


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("residual", [True, False])
def test_the_reparameterized_model_passes_both_onnx_exporters(tmp_path, dynamo, residual):
    model, image = edge.reparameterize(tiny_pipeline(residual=residual)), torch.rand(1, 3, 16, 64)
    torch.onnx.export(model, (image,), tmp_path / "m.onnx", input_names=["image"], dynamo=dynamo, verbose=False)
    outputs = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": image.numpy()})
    torch.testing.assert_close(tuple(map(torch.tensor, outputs)), model(image), atol=1e-4, rtol=0)


def test_the_paper_preset_has_the_papers_size():
    model = edge.reparameterize(edge.create("paper"))
    with FlopCounterMode(display=False) as counter:
        model.sr(torch.zeros(1, 3, 16, 64))
    assert sum(p.numel() for p in model.sr.parameters()) == pytest.approx(2.16e6, rel=0.03)
    assert counter.get_total_flops() / 2 == pytest.approx(1.21e9, rel=0.03)
    assert sum(p.numel() for p in model.recognizer.parameters()) == 8_331_301


def test_the_bundled_model_is_the_mobile_preset_and_reads_latin_1():
    model = edge.load()
    assert model.configuration() == edge.create("mobile", model.alphabet).configuration()
    assert set(model.alphabet) == {*PRINTABLE, *" €£¥°", *filter(str.isalpha, map(chr, range(0xC0, 0x100)))}


def test_linear_attention_is_the_weighted_average_that_the_quadratic_form_gives():
    attention, tokens = ShrinkingAttention(8, 1).double(), torch.randn(1, 20, 8, dtype=torch.float64)
    mixing = torch.randn(1, 1, 8, 8, dtype=torch.float64).softmax(-1)
    query, key, value = (layer(tokens[0]) for layer in attention.linears[:3])
    similarity = (F.elu(query) + 1) @ mixing[0, 0] @ (F.elu(key) + 1).T / 20
    average = similarity @ value / (similarity.sum(1, keepdim=True) + DENOMINATOR_FLOOR)
    torch.testing.assert_close(attention(tokens, mixing)[0], attention.linears[3](average))


class Largest(TorchDispatchMode):
    value = 0.0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            self.value = max(self.value, result.abs().nan_to_num(torch.inf).max().item())
        return result


@pytest.mark.parametrize("model", [edge.load, lambda: edge.create("paper", layers=2)])
def test_attention_stays_well_inside_fp16(model):
    sr = sharpen_attention(model()).sr.half()
    with torch.no_grad(), Largest() as largest:
        sr(extreme_images().half())
    assert 1 < largest.value < 65504 / 4


def test_the_stn_starts_as_the_identity_and_is_absent_from_inference():
    sr, image = edge.create("mobile").sr, torch.rand(2, 3, 16, 64)
    torch.testing.assert_close(sr.stn(image), image, atol=1e-3, rtol=0)  # 1/4 of an 8-bit level
    before = sr(image)
    nn.init.normal_(sr.stn.stn_fc2.bias)
    assert torch.equal(sr(image), before)


def test_denoising_acts_in_training_only():
    plain, noisy, features = (
        tiny_pipeline().sr.decoder,
        tiny_pipeline(denoise=True).sr.decoder,
        torch.rand(2, 16, 16, 64),
    )
    assert torch.equal(plain(features), noisy(features))
    assert not torch.equal(plain.train()(features), noisy.train()(features))


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 40, 256]))
def test_the_mask_is_pillows(seed, levels):
    random = np.random.default_rng(seed)
    pixels = (random.integers(0, levels, (16, 64, 3)) + random.integers(0, 257 - levels)).astype(np.uint8)
    grey = np.asarray(Image.fromarray(pixels).convert("L"))
    mask = AppendMask()(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)[0, 3]
    assert np.array_equal(mask.numpy(), grey <= grey.mean())


@pytest.mark.parametrize(("input_range", "scale", "shift"), [("unit", 1, 0), ("signed", 2, -1)])
def test_the_recognizers_input_follows_the_protocol(input_range, scale, shift):
    sr = torch.rand(2, 3, 32, 128)
    red, green, blue = F.interpolate(sr, (32, 100), mode="bicubic").split(1, 1)
    wanted = (0.299 * red + 0.587 * green + 0.114 * blue) * scale + shift
    torch.testing.assert_close(RecognizerInput(input_range)(sr), wanted)
