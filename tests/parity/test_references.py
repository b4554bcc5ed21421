"""Recording and finding the server's side."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch

import edge
from edge.data.datasets import open_data
from edge.data.samples import load_samples, sample_evenly
from edge.parity.reference_file import read_reference
from edge.runtimes import open_model
from tests.helpers import assert_refused, python, write_numbers
from tests.tiny import tiny_pipeline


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
    assert f"40 samples (from crops), against our implementation of ESTISR + CRNN, in {provenance.device}" in result.out


def test_lines_are_recorded_in_windows_and_judged_whole(command, bundled, tmp_path):
    lines = write_numbers(tmp_path / "lines", 36, repeats=3)
    assert command("edge.parity", "--record", "server.npz", "--data", lines).status == 0
    samples = [sample for batch, _ in read_reference(tmp_path / "server.npz").batches() for sample in batch]
    wanted = list(load_samples(sample_evenly(open_data(lines), None), []))
    assert [sample.digest for sample in samples] == [sample.digest for sample in wanted]
    assert min(sample.window_count for sample in samples) > 1
    options = ["--reference", "server.npz", "--min-accuracy", 70, "--json", "r.json", "--html", "r.html"]
    assert command("edge.parity", bundled[".pte"], *options).status == 0
    assert json.loads((tmp_path / "r.json").read_text())["artifacts"][0]["verdict"]["samples"] == 36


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
            "newer": np.frombuffer(b'{"format": "estisr-edge reference", "version": 3}', np.uint8),
        }
        np.savez(path, header=header[damage])
    assert_refused(
        command("edge.parity", bundled[".onnx"], "--reference", path),
        {"newer": "Upgrade", "cut": "truncated"}.get(damage, "not a reference"),
    )


def test_the_server_runs_in_true_float32_whatever_the_host_program_chose(tiny_checkpoint, request):
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    request.addfinalizer(partial(setattr, switches[0], "fp32_precision", switches[0].fp32_precision))
    switches[0].fp32_precision = "tf32"
    server, seen = open_model(tiny_checkpoint), []
    server.model.register_forward_hook(lambda *_: seen.extend(switch.fp32_precision for switch in switches))
    server.run(np.zeros((1, 3, 16, 64), np.float32))
    assert (seen, switches[0].fp32_precision) == (["ieee"] * 3, "tf32")
