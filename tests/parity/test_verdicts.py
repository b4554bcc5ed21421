"""What the commands say and store about a verdict."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from edge.data.embedded import embedded_samples
from edge.parity.reference_file import read_reference
from edge.runtimes import open_model
from tests.helpers import RELEASED, assert_refused, write_numbers


def test_a_missing_decimal_point_is_a_wrong_reading(command, bundled, tmp_path):
    labels = write_numbers(tmp_path / "numbers", 40) / "labels.tsv"
    arguments = ["edge.parity", bundled[".onnx"], "--data", "numbers", "--min-accuracy", 80, "--json", "r.json"]
    assert command(*arguments).status == 0
    labels.write_text("".join(f"{line[:-2]}.{line[-2:]}\n" for line in labels.read_text().splitlines()))
    assert command(*arguments).status == 1
    [checked] = json.loads((tmp_path / "r.json").read_text())["artifacts"]
    assert checked["verdict"]["criteria"][-1] == {
        "name": "accuracy",
        "value": 0,
        "bound": "at least",
        "limit": 0.8,
        "passed": False,
    }
    labels.unlink()
    assert "--min-accuracy needs them" in command(*arguments).out
    assert command(*arguments[:4], "--min-accuracy", 0.8).status == 2


@pytest.mark.parametrize("case", ["one sample", "noise", "missing images"])
def test_the_command_says_inconclusive_and_what_to_give(command, bundled, tmp_path, case):
    folder = write_numbers(tmp_path / "numbers", 40)
    for number in range(1, 40):
        if case == "noise":
            noise = np.random.default_rng(number).integers(0, 256, (16, 64, 3), np.uint8)
            Image.fromarray(noise).save(folder / f"{number}.png")
        elif case == "missing images":
            (folder / f"{number}.png").unlink()
    options = ["--samples", 1] if case == "one sample" else ["--data", folder]
    result = command("edge.parity", bundled[".onnx"], *options, "--json", "r.json", "--html", "r.html")
    report = json.loads((tmp_path / "r.json").read_text())
    assert (result.status, report["passed"], report["outcome"]) == (1, False, "inconclusive")
    for view in result.out, (tmp_path / "r.html").read_text():
        assert all(words in view for words in ("Parity is INCONCLUSIVE", "Give ", "at least 32", "at most 0.2"))


def test_a_model_for_other_texts_is_calibrated_and_judged_on_its_own_images(command, tmp_path, monkeypatch):
    model, numbers = RELEASED / "digits.pth", write_numbers(tmp_path / "numbers", 90)
    judged = []
    monkeypatch.setattr("converters.quantization.fallback.simulate", spy_on_samples(judged))
    assert command("converters.onnx", model, "--data", numbers, "--output", "m.onnx", "--json", "r.json").status == 0
    verdict = json.loads((tmp_path / "r.json").read_text())["parity"]["verdict"]
    assert (verdict["samples"], verdict["left_out"], verdict["reference"]["data"]) == (45, 45, "from numbers")
    calibrated = set(open_model("m.onnx").metadata.calibration.split())
    verified = {s.digest for batch, _ in read_reference(tmp_path / "m.onnx.reference.npz").batches() for s in batch}
    assert (len(calibrated), len(verified), calibrated & verified) == (45, 45, set())
    assert set(judged) == calibrated  # the choice of float layers never saw the samples that verify it
    assert command("converters.diagnose", model, "--data", numbers, "--artifact", "m.onnx").status == 0

    result = command("converters.onnx", model, "--data", numbers, "--calibration", numbers, "--output", "n.onnx")
    assert_refused(result, "inconclusive", "--data", "--no-verify", status=1)
    assert "90 more are left out" in result.out
    assert not (tmp_path / "n.onnx").exists()


def spy_on_samples(digests):
    from converters.quantization.simulation import simulate

    def spy(model, metadata, reference):
        digests.extend(sample.digest for batch, _ in reference.batches() for sample in batch)
        return simulate(model, metadata, reference)

    return spy


@pytest.mark.parametrize(
    "slip", [["--samples", 1], ["--data", "nowhere"], ["--samples", "many"], ["--reference", RELEASED / "digits.npz"]]
)
def test_no_run_leaves_an_earlier_pass_behind(command, bundled, tmp_path, slip):
    arguments = [bundled[".onnx"], "--json", "r.json", "--html", "r.html"]
    assert command("edge.parity", "--samples", 64, *arguments).status == 0
    assert "Parity passed" in (tmp_path / "r.html").read_text()
    assert command("edge.parity", *slip, *arguments).status in (1, 2)
    assert json.loads((tmp_path / "r.json").read_text())["passed"] is False
    assert "Parity passed" not in (tmp_path / "r.html").read_text()


def test_a_run_that_is_killed_has_already_withdrawn_the_earlier_pass(command, bundled, tmp_path, monkeypatch):
    (tmp_path / "r.json").write_text('{"passed": true}')
    seen = []
    monkeypatch.setattr(
        "edge.parity.check.check_file", lambda *_: seen.append((tmp_path / "r.json").read_text()) or 1 / 0
    )
    assert command("edge.parity", bundled[".onnx"], "--json", "r.json").status == 3
    assert json.loads(seen[0])["passed"] is False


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
