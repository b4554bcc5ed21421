"""The papers' protocol."""

import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge import metrics
from tests.helpers import word_image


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


@cache
def edits_by_definition(text, label):
    if not text or not label:
        return len(text + label)
    replaced = edits_by_definition(text[1:], label[1:]) + (text[0] != label[0])
    return min(replaced, 1 + edits_by_definition(text[1:], label), 1 + edits_by_definition(text, label[1:]))


@given(st.text("ab é", max_size=9), st.text("ab é", max_size=9))
def test_the_edit_distance(text, label):
    assert metrics.edit_distance(text, label) == edits_by_definition(text, label)


def test_the_calibration_error_cancels_within_a_bin_and_not_between_bins():
    assert metrics.calibration_error([0.75] * 4, [True, True, True, False]) == pytest.approx(0)
    assert metrics.calibration_error([0.25, 1], [True, False]) == pytest.approx(0.875)


def test_lines_are_scored_with_their_spaces_and_each_sample_is_listed(command, tmp_path):
    (folder := tmp_path / "lines").mkdir()
    shown = {"4817263590482716": "4817263590482716", "Coffee": "Cof fee", "Hotel": "hotel", "EXIT": "EXAM"}
    for index, text in enumerate(shown):
        word_image(text).save(folder / f"{index}.png")
    (folder / "labels.tsv").write_text("".join(f"{i}.png\t{label}\n" for i, label in enumerate(shown.values())))
    assert command("edge.evaluate", "--data", folder, "--json", "r.json").status == 0
    report = json.loads((tmp_path / "r.json").read_text())
    [results] = report["results"].values()
    assert [(row["text"], row["label"]) for row in results] == list(shown.items())
    assert [row["edits"] for row in results] == [0, 1, 1, 2]
    figures = [report["average"][name] for name in ("accuracy", "exact_with_spaces", "character_error_rate")]
    assert figures == [3 / 4, 1 / 4, 4 / 32]
