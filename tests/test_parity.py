import json
import re
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import edge
from converters.command import PRECISIONS
from converters.diagnose.diagnosis import diagnose
from converters.job import Job
from converters.quantization.calibration import Ranges, calibrate
from converters.quantization.layers import Int8Layer, quantize
from converters.rewrites import apply_rewrites
from converters.targets import target_named
from edge.checkpoints.source import ModelSource
from edge.data.embedded import embedded_samples
from edge.parity.reference_file import read_reference
from edge.runtimes import open_model
from tests.helpers import assert_refused, python, write_numbers
from tests.tiny import tiny_pipeline


class Scale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = nn.Buffer(torch.full((1, 3, 1, 1), factor))

    def forward(self, image):
        return image * self.factor


def broken(fault, job, target, precision):
    """A deployed form and its metadata, with one fault that a converter could bring in."""
    form, metadata = apply_rewrites(job.model, target.rewrites), job.metadata(target, precision)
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
                layer.quantized_weight.clamp_(-32, 32)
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
def test_the_gate_fails_each_fault_in_each_format(command, tmp_path, untrained, name, fault, complaint):
    edge.save(tiny_pipeline("srcnn"), tmp_path / "m.pth")
    target, precision = target_named(name), "int8" if fault == "bad calibration" else PRECISIONS[name][0]
    target.lower(
        *broken(fault, Job(ModelSource(tmp_path / "m.pth")), target, precision),
        artifact := tmp_path / f"m{target.suffix}",
    )
    result = command("edge.parity", artifact, "--checkpoint", "m.pth", "--json", "r.json")
    assert result.status == bool(fault), result.out
    assert json.loads((tmp_path / "r.json").read_text())["passed"] == (not fault)
    assert not fault or re.search(f"FAIL: .*{complaint}", result.out)
    assert ("python -m converters.diagnose" in result.out) == (fault not in (None, "shifted alphabet"))


def test_calibration_samples_are_never_judged_on(command, crops, tiny_checkpoint):
    assert not {s.digest for s in embedded_samples("calibration")} & {
        s.digest for s in embedded_samples("verification")
    }
    assert command("converters.onnx", tiny_checkpoint, "--calibration", crops, "--no-verify").status == 0
    result = command("edge.parity", "--data", crops)
    assert result.status == 1
    assert "0 samples (from crops)" in result.out
    assert "6 more are left out" in result.out


def test_no_artifacts_fail(command):
    assert_refused(command("edge.parity"), "no .pte", "python -m converters")


def test_a_reference_is_recorded_without_the_mobile_toolchain_and_needs_no_checkpoint(command, bundled, tmp_path):
    crops = write_numbers(tmp_path / "crops", 40)
    absent = ["executorch", "coremltools", "lmdb", "onnx", "onnxruntime", "torchao"]
    record = (
        f"import runpy, sys; sys.modules |= dict.fromkeys({absent}); runpy.run_module('edge.parity', {{}}, '__main__')"
    )
    done = python("-c", record, "--record", "server.npz", "--data", crops, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    provenance = read_reference(tmp_path / "server.npz").provenance
    assert (provenance.pipeline_hash, provenance.versions["torch"]) == (edge.load().fingerprint(), torch.__version__)
    result = command("edge.parity", bundled[".onnx"], "--reference", "server.npz")
    assert result.status == 0
    assert f"40 samples (from crops), against {provenance.device}" in result.out


def test_the_server_is_sought_in_the_documented_order(command, bundled, tiny_checkpoint, tmp_path):
    shutil.copy(bundled[".onnx"], "m.onnx")
    assert command("edge.parity", "m.onnx", "--samples", 32).status == 0  # the bundled model
    assert (
        command(
            "edge.parity", "--checkpoint", tiny_checkpoint, "--record", "m.onnx.reference.npz", "--samples", 4
        ).status
        == 0
    )
    assert_refused(command("edge.parity", "m.onnx"), "another checkpoint", "m.onnx.reference.npz")
    edge.save(edge.load(), "same.pth")
    assert command("edge.parity", "m.onnx", "--checkpoint", "same.pth", "--samples", 32).status == 0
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
            "newer": np.frombuffer(b'{"format": "estisr-edge reference", "version": 2}', np.uint8),
        }
        np.savez(path, header=header[damage])
    assert_refused(
        command("edge.parity", bundled[".onnx"], "--reference", path),
        {"newer": "Upgrade", "cut": "truncated"}.get(damage, "not a reference"),
    )


def test_the_page_stands_alone_and_escapes_labels_and_names(command, bundled, crops, tmp_path):
    (crops / "labels.tsv").write_text("0.png\t<script>alert(1)</script>\n")
    artifact = shutil.copy(bundled[".onnx"], tmp_path / "<b>[red]m.onnx")
    result = command("edge.parity", artifact, "--data", crops, "--html", "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<b>[red]m.onnx" in result.out
    assert "&lt;script&gt;" in page
    assert str(crops / "0.png") in page
    assert not any(text in page for text in ("<script", "<b>", "http:", "https:"))
    assert (page.count("data:image/png"), page.count("<polyline")) == (4, 1)


@pytest.mark.parametrize("culprit", [None, "fusion", "rewrite", "runtime"])
def test_diagnosis_names_the_step_that_brings_the_error_in(tiny_checkpoint, monkeypatch, untrained, culprit):
    job, target = Job(ModelSource(tiny_checkpoint)), target_named("onnx")

    def spoil(model):
        model.sr.stem[0].weight.data *= 1.5
        return model

    if culprit == "fusion":
        monkeypatch.setattr("edge.models.layers.rirb.RIRB.fuse", lambda block: nn.Conv2d(16, 16, 3, padding=1))
    elif culprit == "rewrite":
        target = replace(target, rewrites=[*target.rewrites, spoil])
    elif culprit == "runtime":
        lower = target.lower
        target = replace(target, lower=lambda form, *rest: lower(spoil(form), *rest))
    diagnosis = diagnose(job, target, "fp32", None)
    assert (diagnosis.culprit and diagnosis.culprit.kind) == culprit


def test_the_server_runs_in_true_float32_whatever_the_host_program_chose(tiny_checkpoint, request):
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    request.addfinalizer(partial(setattr, switches[0], "fp32_precision", switches[0].fp32_precision))
    switches[0].fp32_precision = "tf32"
    server, seen = open_model(tiny_checkpoint), []
    server.model.register_forward_hook(lambda *_: seen.extend(switch.fp32_precision for switch in switches))
    server.run(np.zeros((1, 3, 16, 64), np.float32))
    assert (seen, switches[0].fp32_precision) == (["ieee"] * 3, "tf32")
