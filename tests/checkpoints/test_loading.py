"""Our own format, and files that must not load."""

import io
import tarfile
import zipfile

import pytest
import torch

import edge
from edge.checkpoints.loading import BUNDLED
from edge.checkpoints.native import pack
from edge.errors import InputError
from tests.checkpoints.files import crnn_weights, saved
from tests.helpers import assert_refused
from tests.tiny import VARIANTS, tiny_pipeline


@pytest.mark.parametrize("variant", VARIANTS)
def test_our_checkpoints_round_trip(tmp_path, variant):
    model, image = tiny_pipeline(**VARIANTS[variant]), torch.rand(1, 3, 16, 64)
    edge.save(model, tmp_path / "m.pth")
    loaded = edge.load(tmp_path / "m.pth")
    assert not loaded.training
    assert loaded.fingerprint() == model.fingerprint()
    torch.testing.assert_close(loaded(image), model(image), atol=0, rtol=0)


def test_the_bundled_checkpoint_is_small_versioned_and_plain_data():
    assert BUNDLED.stat().st_size <= 10e6
    assert torch.load(BUNDLED, weights_only=True)["version"] == 1


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def write_tar(path):
    with tarfile.open(path, "w") as archive:
        archive.addfile(tarfile.TarInfo("storages"), io.BytesIO())


def write_flipped(path):
    edge.save(tiny_pipeline("srcnn"), path)
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.write_bytes(content)


def write_huge(path):
    with path.open("wb") as file:
        file.truncate(2**30 + 1)


def write_other_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.txt", "hello")


BAD_FILES = {
    "lacks the weight conv2.bias": lambda w, p: saved({k: v for k, v in w.items() if k != "conv2.bias"}, p),
    "conv2.bias has the shape": lambda w, p: saved(w | {"conv2.bias": torch.ones(3)}, p),
    "conv2.bias holds NaN": lambda w, p: saved(w | {"conv2.bias": w["conv2.bias"] * torch.nan}, p),
    "has the weight conv4.weight": lambda w, p: saved(w | {"conv4.weight": torch.ones(3)}, p),
    "Git LFS": lambda w, p: p.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
    "pickled module": lambda w, p: saved(torch.nn.Linear(2, 2), p),
    "other code": lambda w, p: saved(w | {"note": Trap(p.with_name("ran"))}, p),
    "TATT or TPGSR": lambda w, p: saved({"infoGen.tconv1.weight": torch.ones(1), "block2.gru1.a": torch.ones(1)}, p),
    "is a CRNN": lambda w, p: saved(crnn_weights(), p),
    "tar file": lambda w, p: write_tar(p),
    "or damaged": lambda w, p: write_flipped(p),
    "not a PyTorch checkpoint": lambda w, p: write_other_zip(p),
    "truncated": lambda w, p: p.touch(),
    "holds a list": lambda w, p: saved([1], p),
    "over the limit of 1 GiB": lambda w, p: write_huge(p),
    "Upgrade": lambda w, p: saved(pack(tiny_pipeline()) | {"version": 2}, p),
    "layers is over the limit": lambda w, p: saved(
        pack(tiny_pipeline()) | {"sr": {"architecture": "estisr", "layers": 10**9}}, p
    ),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_checkpoint_gets_its_cause_and_runs_no_code(command, crops, srcnn, tmp_path, cause):
    BAD_FILES[cause](srcnn, tmp_path / "m.pth")
    assert_refused(command("edge.read", crops, "--model", "m.pth"), "m.pth", cause)
    assert not (tmp_path / "ran").exists()


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="lacks the weight"):
        edge.save(edge.reparameterize(tiny_pipeline()), tmp_path / "m.pth")
    assert not list(tmp_path.iterdir())
