"""edge.bench, and the comparison with a baseline."""

import json
import sys

import pytest

from edge.bench.regression import BaselineRow, find_regressions
from edge.bench.results import Device, Measurement
from tests.helpers import ROOT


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
