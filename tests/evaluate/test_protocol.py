"""The papers' protocol."""

import json

import pytest

from edge import metrics


def test_the_protocol_ignores_case_and_punctuation_but_not_other_scripts():
    assert metrics.is_correct("dont", "Don't!", "abc")
    assert metrics.is_correct("", "?", "abc")
    assert not metrics.is_correct("中", "文", "中文")
    assert not metrics.is_exact("25", "2.5")


def test_bicubic_reproduces_the_papers_table_4(command, shared, tiny_checkpoint, tmp_path):
    result = command(
        "edge.evaluate", tiny_checkpoint, "--sr", "bicubic", "--data", shared / "data/textzoom/test", "--json", "r.json"
    )
    assert result.status == 0
    report = json.loads((tmp_path / "r.json").read_text())
    table = {
        "easy": (1619, 22.35, 0.7884),
        "medium": (1411, 18.98, 0.6254),
        "hard": (1343, 19.39, 0.6592),
        "average": (4373, 20.35, 0.6961),
    }
    for name, (samples, psnr, ssim) in table.items():
        row = report["splits"].get(name, report["average"])
        assert (row["samples"], row["psnr"], row["ssim"]) == (
            samples,
            pytest.approx(psnr, abs=0.05),
            pytest.approx(ssim, abs=0.005),
        )
