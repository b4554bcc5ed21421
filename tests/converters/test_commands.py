"""The converter commands, as users call them."""

import json
import re
import shutil
import sys
from dataclasses import replace

import pytest
import torch
from PIL import Image

import edge
from converters.targets import target_named
from tests.helpers import RELEASED, assert_refused, write_numbers
from tests.tiny import tiny_pipeline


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
    for line in (folder / "stderr").read_text().splitlines():  # a slow machine also says how far it is
        assert re.fullmatch(r"Converting to \S+|Calibrating: \d+ of 256", line)
    executorch = json.loads((folder / "result.json").read_text())["artifacts"][0]
    assert executorch["size_mb"] <= 4
    assert executorch["int8_share"] > 0.95
    assert executorch["float_layers"] == []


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


def test_a_failing_conversion_leaves_the_old_output(command, monkeypatch, tmp_path, untrained):
    monkeypatch.setattr("converters.quantization.fallback.MIN_INT8_KEPT", 1)  # float layers could make up for it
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


@pytest.mark.usefixtures("few_steps")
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
