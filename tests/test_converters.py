import json
import re
import shutil
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import onnx
import pytest
import torch
from executorch.runtime import Runtime
from PIL import Image

import edge
from converters.command import PRECISIONS
from converters.conversion import convert
from converters.job import Job
from converters.quantization.calibration import Ranges
from converters.quantization.layers import quantizable, quantize
from converters.rewrites import apply_rewrites
from converters.targets import target_named
from converters.targets.executorch.internals import XNNPACK_OPERATORS
from edge.checkpoints.source import ModelSource
from edge.contract import PRINTABLE
from edge.data.embedded import embedded_samples
from edge.data.samples import stack_images
from edge.errors import CheckFailed, InputError
from edge.files import size_bytes
from edge.parity.check import check_file
from edge.runtimes import open_model
from edge.runtimes.coreml import read_package
from edge.runtimes.executorch_internals import XNNHeader, deserialize_pte_binary
from edge.runtimes.mil import OPERATORS
from edge.runtimes.torch import metadata_of
from tests.helpers import RELEASED, ROOT, WORDS, assert_refused, python, write_numbers
from tests.runner import run_on_runner
from tests.tiny import VARIANTS, Sketch, extreme_images, sharpen_attention, tiny_pipeline

SUFFIXES = [".pte", ".mlpackage", ".onnx"]


def test_the_main_job_writes_three_artifacts_and_says_what_it_did(bundled):
    folder = bundled[".pte"].parents[1]
    assert {path.name for path in bundled.values()} == {
        "mobile-int8.pte",
        "mobile-fp16.mlpackage",
        "mobile-int8.onnx",
        "report.html",
    }
    printed = (folder / "stdout").read_text()
    for fact in (
        "on slow portable kernels: nothing",
        "256 samples (synthetic)",
        "Parity passed",
    ):
        assert fact in printed
    assert all(line.startswith("Converting to") for line in (folder / "stderr").read_text().splitlines())
    executorch = json.loads((folder / "result.json").read_text())["artifacts"][0]
    assert executorch["size_mb"] <= 4
    assert executorch["int8_share"] > 0.95
    assert executorch["float_layers"] == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_artifacts_read_words_and_carry_their_metadata(bundled, crops, suffix):
    reader = edge.Reader(bundled[suffix])
    assert [text for text, _ in reader.read(sorted(crops.glob("*.png")))] == WORDS
    assert (reader.runtime.metadata.alphabet, reader.runtime.metadata.pipeline_hash) == (
        PRINTABLE,
        edge.load().fingerprint(),
    )
    files = bundled[suffix].rglob("*.*") if suffix == ".mlpackage" else [bundled[suffix]]
    assert not any(str(ROOT).encode() in file.read_bytes() for file in files if file.is_file())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_batches_and_memory_layout_change_nothing_and_a_wrong_size_is_refused(bundled, suffix):
    runtime, images = open_model(bundled[suffix]), stack_images(embedded_samples("verification")[:3])
    channels_last = np.ascontiguousarray(images.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    together = runtime.run(channels_last)
    for index in range(3):
        np.testing.assert_allclose(
            runtime.run(images[index : index + 1]).sr[0], together.sr[index], atol=2e-3 * (suffix == ".mlpackage")
        )
    with pytest.raises(InputError, match="16 x 64"):
        runtime.run(np.zeros((1, 3, 32, 256), np.float32))


def test_the_pte_is_all_xnnpack_with_int8_weights(bundled):
    file = deserialize_pte_binary(bundled[".pte"].read_bytes())
    [plan] = [plan for plan in file.program.execution_plan if plan.name == "forward"]
    assert plan.operators == []
    assert {delegate.id for delegate in plan.delegates} == {"XnnpackBackend"}
    assert len(plan.delegates) == 5  # a step of each LSTM, and what lies around the two
    assert all(
        XNNHeader.from_bytes(part.data[: XNNHeader.EXPECTED_LENGTH]).is_valid()
        for part in file.program.backend_delegate_data
    )
    weights = sum(p.numel() for p in edge.load().recognizer.parameters())
    assert weights < sum(map(len, file.named_data.buffers)) < 1.15 * weights  # a byte each


def test_the_runtime_itself_runs_every_weighted_layer_on_an_int8_kernel(bundled, command, tmp_path):
    assert command("benchmarks.speed", "--profile", bundled[".pte"], "--json", "p.json").status == 0
    calls = {name: row["calls"] for name, row in json.loads((tmp_path / "p.json").read_text())["operators"].items()}
    assert sum(count for name, count in calls.items() if name.startswith("Convolution") and "QC8" in name) == 14
    assert not [name for name in calls if name.startswith("Convolution") and "F32" in name]
    assert calls["Fully Connected (NC, F32) GEMM"] == 3  # the resizes' constant matrices


def test_the_bare_runtime_loads_the_pte_from_disk_and_runs_it_twice(bundled):
    program = Runtime.get().load_program(bundled[".pte"])
    assert program.load_method("alphabet").execute([]) == [PRINTABLE]
    forward, image = program.load_method("forward"), torch.rand(1, 3, 16, 64)
    first, second = forward.execute([image]), forward.execute([image])
    assert [tuple(output.shape) for output in first] == [(1, 3, 32, 128), (1, 26, 95)]
    assert all(map(torch.equal, first, second))


def test_the_onnx_file_is_standard_and_onnx_runtime_finds_its_integer_kernels(bundled, command, tmp_path):
    model = onnx.load(bundled[".onnx"])
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert not model.functions
    assert [value.name for value in (*model.graph.input, *model.graph.output)] == ["image", "sr", "logits"]
    assert command("benchmarks.speed", "--profile", bundled[".onnx"], "--json", "p.json").status == 0
    operators = set(json.loads((tmp_path / "p.json").read_text())["operators"])
    assert {"QLinearConv", "QGemm"} <= operators
    assert not {"Conv", "Gemm"} & operators


def test_onnx_int8_is_right_on_a_processor_without_vnni(bundled, needs):
    needs("qemu-x86_64")
    haswell = ["qemu-x86_64", "-cpu", "Haswell"]
    done = python("-m", "edge.parity", bundled[".onnx"], "--samples", 32, before=haswell, OPENBLAS_CORETYPE="Haswell")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_package_suits_vision_and_the_neural_engine(bundled):
    specification, *_ = read_package(bundled[".mlpackage"])
    [image] = specification.description.input
    assert (image.name, image.type.imageType.width, image.type.imageType.height) == ("image", 64, 16)
    assert list(specification.mlProgram.functions["main"].block_specializations) == ["CoreML7"]  # iOS 17
    steps = open_model(bundled[".mlpackage"]).interpreter.steps
    assert max(size for step in steps for size in step.outputs[0].shape) <= 16_384


def test_fp16_has_room_on_extreme_images_with_sharpened_attention(tmp_path, untrained):
    edge.save(sharpen_attention(edge.load()), tmp_path / "sharp.pth")
    convert(
        Job(ModelSource(tmp_path / "sharp.pth")), target_named("coreml"), "fp16", tmp_path / "m.mlpackage", verify=False
    )
    interpreter, peaks = open_model(tmp_path / "m.mlpackage").interpreter, []
    for image in extreme_images():
        interpreter({"image": 255 * image[None]}, lambda value: peaks.append(value.abs().max().item()))
    assert np.max(peaks) < 65504 / 4


def test_the_interpreter_refuses_an_operator_that_it_lacks(bundled, monkeypatch):
    monkeypatch.delitem(OPERATORS, "elu")
    with pytest.raises(InputError, match="lacks the operator elu"):
        open_model(bundled[".mlpackage"])


def conversions():
    """Every variant in each format's default precision, and the other precisions where they take another path."""
    for target, (default, *others) in PRECISIONS.items():
        yield from ((target, default, variant) for variant in VARIANTS if variant not in ("srcnn", "srcnn-stn-corners"))
        yield from ((target, precision, "estisr-paper-tail") for precision in others)
        yield target, "fp32", "srcnn-stn-corners"


@pytest.mark.parametrize(("target", "precision", "variant"), conversions())
def test_every_architecture_converts_and_passes_parity(command, needs, tmp_path, untrained, target, precision, variant):
    edge.save(tiny_pipeline(**VARIANTS[variant]), tmp_path / "m.pth")
    result = command(f"converters.{target}", "m.pth", "--precision", precision, "--json", "r.json")
    assert result.status == 0, result.err
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["output"] == f"artifacts/m-{precision}{target_named(target).suffix}"
    assert report["parity"]["verdict"]["passed"]
    assert report["float_layers"] == []
    if target == "executorch":
        has_sampler = variant.startswith("srcnn-stn")
        assert report["lowering"]["portable_operators"] == ["aten::grid_sampler_2d"] * has_sampler
        assert (report["lowering"]["delegated_share"] < 1) == has_sampler
        needs("g++")
        pte, images = tmp_path / report["output"], stack_images(embedded_samples("verification")[:3])
        settings = product(["weight_cache=0", "weight_cache=1"], ["load_mode=0", "load_mode=1"])
        assert len({run_on_runner(pte, images, tmp_path, *setting) for setting in settings}) == 1
    if target == "coreml":
        operators = {step.op_type for step in open_model(tmp_path / report["output"]).interpreter.steps}
        assert not {"softplus", "lstm", "gru", "upsample_bilinear"} & operators
    if target == "onnx" and "stn" not in variant:
        assert "GridSample" not in {node.op_type for node in onnx.load(tmp_path / report["output"]).graph.node}
    assert command("edge.parity").status == 0


@pytest.mark.parametrize("name", ["executorch", "onnx"])
@pytest.mark.parametrize("first", [0, 1])
def test_any_mix_of_int8_and_float_layers_lowers_faithfully(tiny_checkpoint, tmp_path, untrained, name, first):
    job, target = Job(ModelSource(tiny_checkpoint)), target_named(name)
    form = apply_rewrites(job.model, target.rewrites)
    mixed = quantize(form, job.ranges(form, target), target.recipe, list(quantizable(form))[first::2])
    target.lower(mixed, job.metadata(target, "int8"), path := tmp_path / f"m{target.suffix}")
    assert check_file(path, lambda *_: job.reference).verdict.passed


def fragile_checkpoint(path):
    """An SRCNN whose middle layer has one channel far larger than the rest, which the next layer ignores."""
    model = tiny_pipeline("srcnn")
    with torch.no_grad():
        model.sr.conv2.bias[0], model.sr.conv3.weight[:, 0] = 300, 0
    edge.save(model, path)


def test_sensitive_layers_stay_in_float_and_diagnose_names_them(command, tmp_path, untrained):
    fragile_checkpoint(tmp_path / "m.pth")
    result = command("converters.onnx", "m.pth")
    assert result.status == 0
    assert {"sr.conv2", "sr.conv3"} <= set(re.search("kept in float to pass parity: (.*)", result.out)[1].split(", "))

    assert command("converters.onnx", "m.pth", "--no-verify").status == 0
    parity = command("edge.parity")
    assert parity.status == 1
    words = re.search("find the cause: python -m (.*)", parity.out)[1].split()
    diagnosis = command(*words, "--json", "d.json")
    report = json.loads((tmp_path / "d.json").read_text())
    assert (diagnosis.status, report["culprit"]["kind"]) == (1, "quantization")
    assert {row["layer"] for row in report["layers"][:2]} == {"sr.conv2", "sr.conv3"}


def test_a_failing_conversion_leaves_the_old_output(command, tmp_path, untrained):
    (tmp_path / "black").mkdir()
    Image.new("RGB", (64, 16)).save(tmp_path / "black/0.png")
    shutil.copy(RELEASED / "digits.onnx", "old.onnx")
    result = command("converters.onnx", "--calibration", "black", "--output", "old.onnx")
    assert_refused(result, "fails parity", "converters.diagnose", "--calibration", status=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["black", "old.onnx"]
    assert (tmp_path / "old.onnx").read_bytes() == (RELEASED / "digits.onnx").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.pth"], "does not exist"),
        (["cut.pth"], "truncated"),
        (["foreign.pth"], "not a checkpoint of ours"),
        (["--calibration", "empty"], "holds no images"),
        (["--output", "old.pte/under-a-file.pte"], "cannot write"),
        (["--output", "model.onnx"], "ends in .pte"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(command, tmp_path, tiny_checkpoint, arguments, cause):
    (tmp_path / "cut.pth").write_bytes(tiny_checkpoint.read_bytes()[:5000])
    torch.save({"fc.weight": torch.ones(2), "fc2.weight": torch.ones(2)}, tmp_path / "foreign.pth")
    (tmp_path / "empty").mkdir()
    shutil.copy(RELEASED / "digits.pte", "old.pte")
    assert_refused(command("converters.executorch", "--output", "old.pte", *arguments), cause)
    assert (tmp_path / "old.pte").read_bytes() == (RELEASED / "digits.pte").read_bytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("damage", ["cut", "empty", "noise", "zeros"])
def test_a_damaged_artifact_fails_plainly(bundled, command, tmp_path, suffix, damage):
    copy = tmp_path / f"m{suffix}"
    (shutil.copytree if suffix == ".mlpackage" else shutil.copy)(bundled[suffix], copy)
    for file in [*copy.rglob("*.bin"), *copy.rglob("*.mlmodel")] if copy.is_dir() else [copy]:
        whole = file.read_bytes()
        noise = whole[:200] + np.random.default_rng(0).bytes(20_000) + whole[20_200:]
        half = size_bytes(file) // 2
        zeros = whole[:half] + bytes(10_000) + whole[half + 10_000 :]
        file.write_bytes({"cut": whole[:half], "empty": b"", "noise": noise, "zeros": zeros}[damage])
        assert_refused(command("edge.read", RELEASED / "numbers", "--model", copy), "damaged")
        result = command("edge.parity", copy)
        assert result.status == 1
        assert "FAIL" in result.out
        file.write_bytes(whole)


def test_a_product_that_is_left_outside_xnnpack_stops_the_conversion(tmp_path, monkeypatch):
    monkeypatch.delitem(XNNPACK_OPERATORS, "aten.bmm.default")
    with pytest.raises(CheckFailed, match="aten::bmm was left outside XNNPACK"):
        target_named("executorch").lower(Sketch(), metadata_of(tiny_pipeline()), tmp_path / "m.pte")


def test_simulation_sees_the_rounding_of_onnxs_recurrent_weights(tiny_checkpoint):
    job, target = Job(ModelSource(tiny_checkpoint)), target_named("onnx")
    model, image = apply_rewrites(job.model, target.rewrites), torch.rand(1, 3, 16, 64)
    rounded = quantize(model, Ranges(), target.recipe, quantizable(model).keys() - {"recognizer.rnn.0.rnn"})
    assert 0 < (rounded(image)[1] - model(image)[1]).abs().max() < 0.01


def test_without_coremltools_the_other_formats_are_written_and_no_verify_is_no_pass(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "coremltools.libmilstoragepython", None)
    edge.save(tiny_pipeline("bicubic"), "m.pth")
    result = command("converters", "m.pth", "--no-verify", "--json", "r.json")
    assert result.status == 0
    assert len([line for line in result.err.splitlines() if "coremltools" in line]) == 1
    assert {path.suffix for path in (tmp_path / "artifacts").iterdir()} == {".pte", ".onnx", ".npz", ".html"}
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["passed"], report["outcome"]) == (None, "not checked")
    assert "not checked" in (tmp_path / "artifacts/report.html").read_text()
    for words in ["edge.parity", RELEASED / "digits.mlpackage"], ["converters.coreml", RELEASED / "digits.pth"]:
        result = command(*words)
        assert_refused(result, "coremltools does not work here")
        assert "damaged" not in result.err + result.out


def test_one_formats_failure_does_not_stop_the_others(command, tmp_path, monkeypatch):
    for name in "executorch", "coreml":
        broken = replace(target_named(name), rewrites=[lambda model: 1 / 0])
        monkeypatch.setattr(f"converters.targets.{name}.TARGET", broken)
    result = command("converters", RELEASED / "digits.pth", "--data", write_numbers(tmp_path / "numbers", 64))
    assert (result.status, result.err.count("internal error"), "Traceback" in result.err) == (3, 2, False)
    assert (tmp_path / "artifacts/digits-int8.onnx").exists()
    assert "Parity FAILED" in (tmp_path / "artifacts/report.html").read_text()


def test_onnx_runtime_leaves_no_device_identifier(bundled, crops, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    (home := tmp_path / "home").mkdir()
    done = python(
        "-m", "edge.read", crops, "--model", bundled[".onnx"], HOME=str(home), XDG_CACHE_HOME=str(home), CI=""
    )
    assert (done.returncode, list(home.iterdir())) == (0, [])
