"""The files that the TextZoom family's own code saves."""

import json
import runpy

import numpy as np
import pytest
import torch

import edge
from edge.checkpoints.input_range import default_input_range
from edge.checkpoints.loading import BUNDLED
from edge.checkpoints.native import pack
from edge.checkpoints.torch_files import read_torch_file
from edge.contract import ALPHANUMERIC
from edge.errors import InputError
from tests.checkpoints.files import crnn_weights, saved
from tests.helpers import FIXTURES, assert_refused
from tests.seeded import seeded_weights
from tests.tiny import tiny_pipeline

EXPECTED = ["srcnn", "srcnn_stn", "srresnet", "tbsrn", "tsrn", "tsrn_mask", "trained_srcnn", "trained_tsrn"]


@pytest.fixture(scope="session")
def authors(shared, once):
    return once(
        "authors",
        lambda folder: runpy.run_path(str(shared / "tools/write-upstream-checkpoints"))["write"](
            folder, ["crnn", *EXPECTED[:6]]
        ),
    )


@pytest.mark.parametrize("name", [name for name in EXPECTED if name != "srcnn_stn"])
def test_the_authors_files_give_the_authors_outputs(shared, authors, name):
    path = (
        shared / f"upstream/trained/{name.removeprefix('trained_')}.pth"
        if "trained" in name
        else authors / f"{name}.pth"
    )
    expected = np.load(shared / f"upstream/expected/{name}.npz")
    sr, logits = edge.load(path, authors / "crnn.pth", input_range="unit")(torch.tensor(expected["image"]))
    np.testing.assert_allclose(sr.detach(), expected["sr"], atol=1e-5)
    np.testing.assert_allclose(logits.detach(), expected["logits"], atol=1e-5)


@torch.no_grad()
def test_the_authors_spline_gives_their_image_but_for_its_own_rounding(shared, authors):
    """Its sums cancel, so each processor's last bits show. The authors' recorded image is 7e-5 from the exact one."""
    expected = {name: torch.tensor(x) for name, x in np.load(shared / "upstream/expected/srcnn_stn.npz").items()}
    model = edge.load(authors / "srcnn_stn.pth", authors / "crnn.pth", input_range="unit")
    logits = model.recognizer(model.recognizer_input(expected["sr"]))
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)

    sr, spline = model.sr(expected["image"]), model.sr.enlarge.tps
    kernel, last_bit_effects = spline.inverse_kernel, []
    torch.manual_seed(0)
    for _ in range(8):
        spline.inverse_kernel = torch.nextafter(kernel, kernel + torch.randint_like(kernel, -1, 2))
        last_bit_effects.append((model.sr(expected["image"]) - sr).abs().max())
    assert (sr - expected["sr"]).abs().max() < np.median(last_bit_effects) < 1e-3


@pytest.fixture
def seeded():
    """The fixture's TSRN and CRNN weights, and what the authors' own code made of them."""
    case = np.load(FIXTURES / "authors.npz")
    shapes = json.loads(case["shapes"].item())
    return seeded_weights(shapes["tsrn"]), seeded_weights(shapes["crnn"]), case


def test_seeded_weights_give_the_authors_outputs_without_shared(seeded, tmp_path):
    tsrn, crnn, case = seeded
    model = edge.load(
        saved({"state_dict_G": tsrn}, tmp_path / "a.pth"), saved(crnn, tmp_path / "b.pth"), input_range="unit"
    )
    sr, logits = model(torch.tensor(case["image"]))
    np.testing.assert_allclose(sr.detach(), case["sr"], atol=1e-5)
    np.testing.assert_allclose(logits.detach(), case["logits"], atol=1e-5)


@pytest.mark.parametrize("extra", ["block2.gru1.gru.weight_ih_l1", "conv.weight", "bn.bias", "stn_head.gate.weight"])
def test_no_weight_is_dropped_unless_it_is_dead_in_that_architecture(seeded, tmp_path, extra):
    tsrn, crnn, _ = seeded
    ours = pack(tiny_pipeline())
    ours["weights"][extra] = torch.ones(1)
    for files in (
        [saved(tsrn | {extra: torch.ones(1)}, tmp_path / "tsrn.pth")],
        [None, saved(crnn | {extra: torch.ones(1)}, tmp_path / "crnn.pth")],
        [saved(ours, tmp_path / "ours.pth")],
    ):
        with pytest.raises(InputError, match=f"has the weight {extra}"):
            edge.load(*files)


def test_depth_and_the_stn_are_read_from_the_keys(authors, tmp_path):
    weights = read_torch_file(authors / "tsrn_mask.pth")["state_dict_G"]
    kept = {k: v for k, v in weights.items() if k.startswith(("block1.", "block2."))}
    kept |= {
        k.replace("block7", "block3").replace("block8", "block4"): v
        for k, v in weights.items()
        if k.startswith(("block7", "block8"))
    }
    config = edge.load(saved(kept, tmp_path / "m.pth")).sr.config
    assert (config.blocks, config.mask) == (1, True)


def test_an_old_srcnn_with_a_sampler_needs_align_corners(authors, tmp_path):
    old = saved(torch.load(authors / "srcnn_stn.pth"), tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match="--align-corners"):
        edge.load(old)
    models = [edge.load(old, align_corners=choice) for choice in (True, False)]
    assert models[0].fingerprint() != models[1].fingerprint() == edge.load(authors / "srcnn_stn.pth").fingerprint()


def prefixed(prefix):
    return lambda weights: {prefix + name: tensor for name, tensor in weights.items()}


ENVELOPES = {
    "bare": lambda weights: weights,
    "trainer": lambda weights: {
        "state_dict_G": weights,
        "best_model_info": {"psnr": np.float64(21.5), "all": np.ones(2)},
    },
    "DataParallel": prefixed("module."),
    "compiled": prefixed("_orig_mod.module."),
    "Lightning": lambda weights: {"state_dict": prefixed("model._orig_mod.")(weights), "epoch": 3},
}


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize("is_zip", [True, False])
def test_envelopes_containers_and_cuda_tensors_load_alike(srcnn, tmp_path, monkeypatch, envelope, is_zip):
    crnn = crnn_weights()
    wanted = edge.load(
        saved(srcnn, tmp_path / "a.pth"), saved(crnn, tmp_path / "b.pth"), input_range="unit"
    ).fingerprint()
    monkeypatch.setattr("torch.serialization.location_tag", lambda storage: "cuda:0")
    counterless = {name: tensor for name, tensor in crnn.items() if "num_batches" not in name}
    paths = [
        saved(ENVELOPES[envelope](w), tmp_path / f"{i}.pth", _use_new_zipfile_serialization=is_zip)
        for i, w in enumerate((srcnn, counterless))
    ]
    assert edge.load(*paths, input_range="unit").fingerprint() == wanted


def test_half_precision_loads_as_float32(srcnn, tmp_path):
    model = edge.load(saved({name: tensor.half() for name, tensor in srcnn.items()}, tmp_path / "m.pth"))
    assert torch.equal(model.sr.conv1.weight, srcnn["conv1.weight"].half().float())


def test_the_recognizer_is_the_bundled_one_unless_given_and_the_command_says_so(command, crops, srcnn, tmp_path):
    result = command("edge.read", crops, "--model", saved(srcnn, tmp_path / "m.pth"))
    assert result.status == 0
    assert "the bundled one is used" in result.err
    assert_refused(command("edge.read", crops, "--recognizer", "m.pth"), "is an SR network")


def test_an_alphabet_has_to_fit_the_classes(tmp_path):
    path = saved(crnn_weights(12), tmp_path / "crnn.pth")
    for alphabet in None, "0123456789":
        with pytest.raises(InputError, match=r"12 classes.*--alphabet"):
            edge.load(None, path, alphabet=alphabet)
    assert edge.load(None, path, alphabet="-é中01234567").alphabet == "-é中01234567"
    with pytest.raises(InputError, match="stores its own"):
        edge.load(alphabet=ALPHANUMERIC)


@pytest.mark.parametrize("trained_on", ["unit", "signed"])
def test_the_default_input_range_is_refused_when_the_other_reads_clearly_better(trained_on):
    class Picky(torch.nn.Module):
        """The bundled recognizer, made to work in one input range alone."""

        def __init__(self, model):
            super().__init__()
            self.crnn = model.recognizer

        def forward(self, grey):
            suits = (grey.min() < -0.5) == (trained_on == "signed")
            return self.crnn((grey - grey.mean((2, 3), True)) / grey.std((2, 3), keepdim=True) * suits)

    model = edge.load()
    if trained_on == "unit":
        assert default_input_range(Picky(model), model.alphabet, BUNDLED) == "unit"
    else:
        with pytest.raises(InputError, match="--input-range signed"):
            default_input_range(Picky(model), model.alphabet, BUNDLED)
