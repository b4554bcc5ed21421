"""edge.bench, and the comparison with a baseline."""

import json
import sys

import onnx
import pytest

from edge.bench.foreign import input_shape
from edge.bench.regression import BaselineRow, find_regressions
from edge.bench.results import Device, Measurement
from tests.foreign import foreign_onnx, foreign_pte
from tests.helpers import RELEASED, ROOT, assert_refused


@pytest.mark.parametrize(
    ("old_ms", "old_mb", "passed"), [(10, 20, True), (9, 18, True), (20, 40, True), (7, 20, False), (10, 15, False)]
)
def test_only_a_regression_beyond_noise_fails(old_ms, old_mb, passed):
    row = Measurement("m.pte", Device("ABC", "aarch64", "Pixel"), "", 1, 1, 1, 5, 20, [9.5, 10, 10, 10.5, 30])
    assert (not find_regressions([row], [BaselineRow("m.pte", "Pixel", 1, old_ms, old_mb)])) == passed
    assert find_regressions([row], [BaselineRow("m.pte", "Another phone", 1, old_ms, old_mb)])


def test_bench_times_each_model_in_a_process_of_its_own(command, bundled, tmp_path):
    models = [bundled[suffix] for suffix in (".onnx", ".pte", ".mlpackage")]
    assert command("edge.bench", *models, ROOT / "edge/assets/mobile.pth", "--runs", 3, "--json", "a.json").status == 0
    report = json.loads((tmp_path / "a.json").read_text())
    rows = {row["model"]: row for row in report["results"]}
    assert len(rows) == 3 + (sys.platform == "darwin")
    assert all(0 < row["runtime_memory_mb"] < row["peak_memory_mb"] and row["load_ms"] > 0 for row in rows.values())
    assert rows["mobile-int8.onnx"]["peak_memory_mb"] < rows["mobile.pth"]["memory_before_load_mb"]  # no torch there
    rows["mobile-int8.onnx"]["peak_memory_mb"] /= 2
    (tmp_path / "a.json").write_text(json.dumps(report))
    result = command("edge.bench", models[0], "--runs", 3, "--baseline", "a.json")
    assert result.status == 1
    assert "peak memory rose" in result.out


def test_a_strangers_files_are_timed_in_their_order_and_marked_as_unchecked(command, tmp_path):
    models = foreign_onnx(tmp_path / "a.onnx"), RELEASED / "digits.onnx", foreign_pte(tmp_path / "b.pte", True)
    result = command(
        "edge.bench", *models, RELEASED / "digits.pth", "--input-size", "192x48", "--runs", 3, "--json", "a.json"
    )
    assert (result.status, result.out.count("UNCHECKED")) == (0, 2)
    rows = json.loads((tmp_path / "a.json").read_text())["results"]
    assert [(row["unchecked"], row["input_shape"]) for row in rows] == [
        (True, [1, 3, 48, 192]),
        (False, [1, 3, 16, 64]),
    ] * 2


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        (("n", 3, 48, "w"), (1, 3, 48, 192)),
        (("n", "c", "h", "w"), (1, 3, 48, 192)),
        ((-1, 1, 32, 100), (1, 1, 32, 100)),
        (("n", "h", "w", 3), (1, 48, 192, 3)),
        ((2, 10), (2, 10)),
    ],
)
def test_only_the_open_sizes_of_a_strangers_input_are_filled(tmp_path, declared, shape):
    assert input_shape(foreign_onnx(tmp_path / "m.onnx", declared), "192x48") == shape


@pytest.mark.parametrize(
    ("model", "size", "cause"),
    [
        ({}, None, "--input-size WIDTHxHEIGHT"),
        ({}, "192x32", "does not fit"),
        ({}, "99999999x48", "over the limit"),
        ({}, "2x48", "does not run"),
        ({"inputs": 2}, "192x48", "2 inputs"),
        ({"kind": onnx.TensorProto.UINT8}, "192x48", "not float32"),
        ({"shape": ("n", "steps")}, "192x48", "fixed shape"),
    ],
)
def test_a_strangers_file_that_cannot_be_timed_is_named(command, tmp_path, model, size, cause):
    foreign_onnx(tmp_path / "m.onnx", **model)
    assert_refused(command("edge.bench", "m.onnx", *(["--input-size", size] if size else [])), "m.onnx", cause)


def test_more_threads_than_cores_get_a_remark(command, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    assert "only 1 core" in command("edge.bench", RELEASED / "digits.onnx", "--threads", 2, "--runs", 1).err
