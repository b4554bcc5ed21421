"""What users stored with a release opens whole, also after the formats have grown."""

import json
import shutil
from dataclasses import asdict, field, make_dataclass

import numpy as np
import pytest
import torch

import edge
from edge.checkpoints.source import ModelSource
from edge.contract import Metadata
from edge.models.architectures import ARCHITECTURES
from edge.outputs import reference_path
from edge.parity.check import check_outputs
from edge.parity.finder import ReferenceFinder
from edge.parity.reference_file import read_reference
from edge.runtimes import open_model
from edge.train.guide.guide import load_guide
from edge.train.start import with_alphabet
from tests.helpers import RELEASED, write_numbers
from tests.tiny import VARIANTS, tiny_pipeline

DIGITS_HASH = "eea7879495b32d7ebb376cd016786ec418db91d3d7929332a59817e17b78a957"
# As a7a626b hashed each variant with all its weights at zero.
HASHES = {
    "estisr": "a046a93f2a6377c4",
    "estisr-paper-tail": "c6971c45101b4565",
    "estisr-plain": "d666e8d38ab7c432",
    "tsrn-mask": "260e2b52ecd75c0c",
    "tbsrn": "3dbe77181f8eb958",
    "srresnet": "02c3a947d1a760d5",
    "srcnn": "6bf60d59bf418a10",
    "srcnn-stn": "e331be239ce86169",
    "srcnn-stn-corners": "b17f9f9f70c89667",
}


@pytest.mark.parametrize("variant", HASHES)
def test_each_architecture_hashes_as_it_did(variant):
    model = tiny_pipeline(**VARIANTS[variant])
    for tensor in model.state_dict().values():
        tensor.zero_()
    assert model.fingerprint().startswith(HASHES[variant])


def test_the_checkpoint_gives_the_recorded_outputs():
    reference, server = read_reference(RELEASED / "digits.npz"), open_model(RELEASED / "digits.pth")
    assert reference.provenance.pipeline_hash == server.metadata.pipeline_hash == DIGITS_HASH
    verdict = check_outputs(RELEASED / "digits.pth", server.metadata, "", server.run, reference).verdict
    assert [row.name for row in verdict.criteria if not row.passed] == ["samples"]  # it is tiny, and holds four
    assert verdict.errors.accuracy == 1


@pytest.mark.parametrize("suffix", [".pte", ".onnx", ".mlpackage"])
def test_the_artifacts_match_the_reference_and_pass_against_the_checkpoint(command, tmp_path, suffix):
    artifact, numbers = RELEASED / f"digits{suffix}", write_numbers(tmp_path / "numbers", 48)
    runtime = open_model(artifact)
    for server, missed in (
        (ReferenceFinder(RELEASED / "digits.npz"), ["samples"]),
        (ReferenceFinder(None, ModelSource(RELEASED / "digits.pth"), numbers), []),
    ):
        reference = server.reference_for(artifact, runtime.metadata)
        verdict = check_outputs(artifact, runtime.metadata, "", runtime.run, reference).verdict
        assert {row.name.split()[0] for row in verdict.criteria if not row.passed} == set(missed)
    result = command("edge.parity", artifact, "--checkpoint", RELEASED / "digits.pth", "--data", numbers)
    assert result.status == (suffix == ".pte")  # right here, but not in an app


def test_a_stopped_run_resumes(command, tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    assert edge.load("run.last.pth").configuration() == edge.load("digits.pth").configuration()
    options = "--data numbers --synthetic 0 --validation 0.25 --steps 4 --batch 4 --validate-every 2"
    result = command("edge.train", "digits.pth", "--output", "run.pth", *options.split(), "--json", "r.json")
    assert (result.status, "Resuming at step 2" in result.err) == (0, True), result.err
    assert [row["step"] for row in json.loads((tmp_path / "r.json").read_text())["history"]] == [2, 4]


def test_a_stopped_run_resumes_though_its_starting_model_has_gained_characters(command, tmp_path):
    """As the bundled one has."""
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    edge.save(with_alphabet(edge.load("digits.pth"), "0123456789 €"), "digits.pth")
    options = "--data numbers --synthetic 0 --validation 0.25 --steps 4 --batch 4 --validate-every 2"
    result = command("edge.train", "digits.pth", "--output", "run.pth", *options.split())
    assert (result.status, edge.load("run.last.pth").alphabet) == (0, "0123456789"), result.err


def test_the_guide_gives_what_it_gave():
    guide = load_guide(RELEASED / "guide.pth", "0123456789", None).eval()
    logits, _ = guide(torch.linspace(0, 1, 3 * 32 * 128).view(1, 3, 32, 128), torch.tensor([[1, 2, 0]]))
    assert logits[0, :, 0].tolist() == pytest.approx([0.4741016, 0.8374296, 0.5386500], abs=1e-5)


def with_new_field(record):
    return make_dataclass(record.__name__, [("novelty", int, field(default=7))], bases=(record,), frozen=True)


def test_a_new_configuration_field_changes_no_hash_until_it_is_used(monkeypatch):
    network, config = ARCHITECTURES["estisr"]
    monkeypatch.setitem(ARCHITECTURES, "estisr", (network, with_new_field(config)))
    model = edge.load(RELEASED / "digits.pth")
    assert (model.sr.config.novelty, model.fingerprint()) == (7, DIGITS_HASH)
    assert tiny_pipeline(novelty=8).fingerprint() != tiny_pipeline().fingerprint()


def test_metadata_may_lack_a_new_field_or_have_one():
    stored = asdict(open_model(RELEASED / "digits.onnx").metadata)
    assert with_new_field(Metadata).read(stored, RELEASED).novelty == 7
    assert Metadata.read(stored | {"novelty": "8"}, RELEASED) == Metadata.read(stored, RELEASED)
    assert stored["format_version"] == "1"


def test_a_reference_may_have_a_new_field(tmp_path):
    arrays = dict(np.load(RELEASED / "digits.npz"))
    header = json.loads(arrays["header"].tobytes())
    header["origin"]["novelty"] = 8
    np.savez(
        path := reference_path(tmp_path / "m.pte"),
        **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)},
    )
    assert read_reference(path).provenance == read_reference(RELEASED / "digits.npz").provenance
