import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import edge
from converters.calibration import Ranges, calibrate
from converters.command import PRECISIONS
from converters.conversion import Job
from converters.diagnosis import diagnose
from converters.quantization import Int8Layer, quantize
from converters.rewrites import rewritten
from converters.targets import target_named
from edge import ctc
from edge.contract import Outputs
from edge.data.embedded import embedded_samples
from edge.gate import GUESS, TOLERANCES, judge
from edge.reference import Reference, read_reference
from edge.runtimes import open_model
from edge.server import Server
from tests.helpers import assert_refused, python
from tests.tiny import tiny_pipeline


class Scale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = nn.Buffer(torch.full((1, 3, 1, 1), factor))

    def forward(self, image):
        return image * self.factor


def broken(fault, job, target, precision):
    """A deployed form and its metadata, with one fault that a converter could bring in."""
    form, metadata = rewritten(job.model, target.rewrites), job.metadata(target, precision)
    if fault == "swapped channels":
        form.sr.conv1.weight.copy_(form.sr.conv1.weight.flip(1))
    elif fault == "input scale":
        form.sr.conv1.weight.mul_(255 / 128)
    elif fault == "zeroed weights":
        form.recognizer.cnn.conv3.weight.zero_()
    elif fault == "shifted alphabet":
        metadata = replace(metadata, alphabet=metadata.alphabet[1:] + metadata.alphabet[0])
    if precision == "int8":
        ranges = calibrate(form, job.calibration)
        if fault == "bad calibration":
            ranges = Ranges(
                *({name: (low / 4, high / 4) for name, (low, high) in spans.items()} for spans in vars(ranges).values())
            )
        form = quantize(form, ranges, target.recipe)
        if fault == "bad calibration" and target.recipe.weights_only:  # the weights' ranges are all that it has
            for layer in (module for module in form.modules() if isinstance(module, Int8Layer)):
                layer.codes.clamp_(-32, 32)
    if fault == "overflow":  # harmless in exact arithmetic; the runtimes without fp16 overflow their float32
        factor = 1e3 if precision == "fp16" else 1e25
        form.sr = nn.Sequential(
            form.sr,
            *(step for f in (factor, factor, 1 / factor, 1 / factor) for step in (Scale(f), nn.LeakyReLU(0.999))),
        )
    return form, metadata


@pytest.mark.parametrize("name", PRECISIONS)
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (None, None),
        ("swapped channels", "SR PSNR"),
        ("input scale", "SR PSNR"),
        ("zeroed weights", "logit error"),
        ("shifted alphabet", "alphabet"),
        ("bad calibration", "SR PSNR"),
        ("overflow", "NaN or infinity"),
    ],
)
def test_the_gate_fails_each_fault_in_each_format(command, tmp_path, monkeypatch, name, fault, complaint):
    monkeypatch.setattr("edge.data.embedded.SAMPLES", 32)
    edge.save(tiny_pipeline("srcnn"), tmp_path / "m.pth")
    target, precision = target_named(name), "int8" if fault == "bad calibration" else PRECISIONS[name][0]
    target.lower(*broken(fault, Job(tmp_path / "m.pth"), target, precision), artifact := tmp_path / f"m{target.suffix}")
    result = command("edge.parity", artifact, "--checkpoint", "m.pth", "--json", "r.json")
    assert result.status == bool(fault), result.out
    assert json.loads((tmp_path / "r.json").read_text())["passed"] == (not fault)
    assert not fault or (complaint in result.out and "python -m converters.diagnose" in result.out)


@pytest.mark.parametrize("suffix", [".pte", ".onnx", ".mlpackage"])
@pytest.mark.parametrize("is_guess", [True, False])
def test_a_correct_artifact_passes_whether_or_not_the_server_is_guessing(bundled, suffix, is_guess):
    server = Server().named
    chosen = []
    for samples, outputs in server.batches():
        keep = [
            i
            for i, reading in enumerate(ctc.decode(outputs.logits, server.origin.alphabet))
            if (reading.confidence < GUESS) == is_guess
        ]
        chosen.append(([samples[i] for i in keep], Outputs(outputs.sr[keep], outputs.logits[keep])))
    runtime = open_model(bundled[suffix])
    verdict = judge(Reference(server.origin, lambda: iter(chosen)), runtime.metadata, runtime.run)
    assert verdict.samples > 20
    assert verdict.passed, verdict.failures


def test_lost_accuracy_and_changed_sure_texts_fail_even_with_small_numeric_errors(bundled):
    runtime = open_model(bundled[".pte"])
    errors = judge(Server().named, runtime.metadata, runtime.run).errors
    assert errors.failures(TOLERANCES["int8"]) == []
    worse = replace(
        errors, accuracy=errors.server_accuracy - 0.02, accuracy_noise=0.005, sure_samples=50, sure_agreement=0.9
    )
    assert len(worse.failures(TOLERANCES["int8"])) == 2


def test_calibration_samples_are_never_judged_on(command, crops, tiny_checkpoint):
    assert not {s.digest for s in embedded_samples("calibration")} & {
        s.digest for s in embedded_samples("verification")
    }
    assert command("converters.onnx", tiny_checkpoint, "--calibration", crops, "--no-verify").status == 0
    result = command("edge.parity", "--data", crops)
    assert result.status == 1
    assert "no samples to judge on" in result.out


def test_no_artifacts_fail(command):
    assert_refused(command("edge.parity"), "no .pte", "python -m converters")


def test_a_reference_is_recorded_without_the_mobile_toolchain_and_needs_no_checkpoint(
    command, bundled, crops, tmp_path
):
    absent = ["executorch", "coremltools", "lmdb", "onnx", "onnxruntime", "torchao"]
    record = (
        f"import runpy, sys; sys.modules |= dict.fromkeys({absent}); runpy.run_module('edge.parity', {{}}, '__main__')"
    )
    done = python("-c", record, "--record", "server.npz", "--data", crops, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    origin = read_reference(tmp_path / "server.npz").origin
    assert (origin.pipeline_hash, origin.versions["torch"]) == (edge.load().fingerprint(), torch.__version__)
    result = command("edge.parity", bundled[".onnx"], "--reference", "server.npz")
    assert result.status == 0
    assert f"6 samples (from crops), against {origin.device}" in result.out


def test_the_server_is_sought_in_the_documented_order(command, bundled, tiny_checkpoint, tmp_path):
    shutil.copy(bundled[".onnx"], "m.onnx")
    assert command("edge.parity", "m.onnx", "--samples", 4).status == 0  # the bundled model
    assert (
        command(
            "edge.parity", "--checkpoint", tiny_checkpoint, "--record", "m.onnx.reference.npz", "--samples", 4
        ).status
        == 0
    )
    assert_refused(command("edge.parity", "m.onnx"), "another checkpoint", "m.onnx.reference.npz")
    edge.save(edge.load(), "same.pth")
    assert command("edge.parity", "m.onnx", "--checkpoint", "same.pth", "--samples", 4).status == 0
    result = command("edge.parity", "m.onnx", "--checkpoint", "same.pth", "--reference", "m.onnx.reference.npz")
    assert_refused(result, "another checkpoint")


def test_the_hash_covers_both_networks_the_alphabet_and_the_input_range():
    models = [tiny_pipeline() for _ in range(4)] + [tiny_pipeline(input_range="unit")]
    with torch.no_grad():
        models[1].sr.stem[0].bias[0] += 1e-6
        models[2].recognizer.cnn.conv0.bias[0] += 1e-6
    models[3].alphabet = models[3].alphabet[::-1]
    assert len({model.fingerprint() for model in models}) == 5
    assert models[0].fingerprint() == tiny_pipeline().fingerprint()


@pytest.mark.parametrize("damage", ["cut", "foreign", "pickled", "newer"])
def test_a_bad_reference_is_refused(command, bundled, tmp_path, damage):
    path = tmp_path / "r.npz"
    if damage == "cut":
        path.write_bytes(bundled[".onnx"].with_name("mobile-int8.onnx.reference.npz").read_bytes()[:100_000])
    else:
        header = {
            "foreign": np.ones(3),
            "pickled": np.array([print]),
            "newer": np.frombuffer(b'{"version": 2}', np.uint8),
        }
        np.savez(path, header=header[damage])
    assert_refused(
        command("edge.parity", bundled[".onnx"], "--reference", path),
        "Upgrade" if damage == "newer" else "not a reference",
    )


def test_the_page_stands_alone_and_escapes_labels_and_names(command, bundled, crops, tmp_path):
    (crops / "labels.tsv").write_text("0.png\t<script>alert(1)</script>\n")
    artifact = shutil.copy(bundled[".onnx"], tmp_path / "<b>[red]m.onnx")
    result = command("edge.parity", artifact, "--data", crops, "--html", "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<b>[red]m.onnx" in result.out
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<b>", "http:", "https:"))
    assert (page.count("data:image/png"), page.count("<polyline")) == (4, 1)


@pytest.mark.parametrize("culprit", [None, "fusion", "rewrite", "runtime"])
def test_diagnosis_names_the_step_that_brings_the_error_in(tiny_checkpoint, monkeypatch, culprit):
    monkeypatch.setattr("edge.data.embedded.SAMPLES", 8)
    job, target = Job(tiny_checkpoint), target_named("onnx")

    def spoil(model):
        model.sr.stem[0].weight.data *= 1.5
        return model

    if culprit == "fusion":
        monkeypatch.setattr("edge.models.rirb.RIRB.fuse", lambda block: nn.Conv2d(16, 16, 3, padding=1))
    elif culprit == "rewrite":
        target = replace(target, rewrites=[*target.rewrites, spoil])
    elif culprit == "runtime":
        lower = target.lower
        target = replace(target, lower=lambda form, *rest: lower(spoil(form), *rest))
    diagnosis = diagnose(job, target, "fp32", None, job.reference)
    assert (diagnosis.culprit and diagnosis.culprit.kind) == culprit
