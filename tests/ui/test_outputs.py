"""No command replaces a file that is not an earlier output of the same kind."""

import errno
import json
import os
import shutil

import pytest

import edge
from edge.errors import InputError
from edge.files import atomic
from tests.helpers import RELEASED, assert_refused, python
from tests.tiny import tiny_pipeline

SLIPS = [
    "edge.evaluate --json model.pth --data crops",
    "edge.evaluate model.pth --json link.pth --data crops",
    "edge.evaluate --json crops/labels.tsv --data crops",
    "edge.read --json crops/0.png crops/1.png crops/2.png",
    "edge.read crops --json package.json",
    "edge.read crops/0.png --save-sr truth",
    "edge.parity --record model.pth",
    "edge.parity --record arrays.npz",
    "edge.parity digits.onnx --html mine.onnx",
    "edge.parity digits.onnx --html index.html",
    "edge.parity digits.onnx --json same --html same",
    "edge.parity digits.onnx --reference digits.npz --json digits.npz",
    "edge.bench digits.onnx --baseline earlier.json --json earlier.json",
    "android_bench --json package.json",
    "converters.onnx --output model.pth",
    "converters.onnx --output mine.onnx",
    "converters.coreml --output mine.mlpackage",
    "converters.onnx --output a.onnx --json a.onnx.reference.npz",
    "converters --output site",
    "edge.train --output index.pth",
    "edge.train --output other.pth",
    "edge.train model.pth --output model.pth",
    "edge.train --json runs/model.last.pth",
]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_of_the_hand_is_refused_before_any_work(command, crops, tmp_path, monkeypatch, slip):
    for name in "digits.onnx", "digits.npz":
        shutil.copy(RELEASED / name, name)
    shutil.copy(RELEASED / "digits.pth", "model.pth")
    os.link("model.pth", "link.pth")
    shutil.copytree(crops, "truth")
    for name in "mine.onnx arrays.npz index.html site/report.html other.last.pth mine.mlpackage/Manifest.json".split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("<!doctype html> precious")
    (tmp_path / "package.json").write_text('{"name": "precious"}')
    (tmp_path / "earlier.json").write_text('{"passed": true, "results": []}')
    before = snapshot(tmp_path)
    monkeypatch.setattr("torch.load", None)  # loading any model would be an internal error
    assert_refused(command(*slip.split()), "would replace")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "slip", ["edge.read crops --save-sr", "edge.parity --html", "edge.train --output", "converters --output"]
)
def test_an_unwritable_place_is_found_first(command, crops, monkeypatch, slip):
    monkeypatch.setattr("torch.load", None)
    assert_refused(command(*slip.split(), crops / "0.png/below"), "cannot write")


def test_our_own_outputs_and_empty_files_are_replaced(command, crops, tmp_path):
    (tmp_path / "r.json").touch()  # as mktemp leaves it
    (tmp_path / "link.json").symlink_to("r.json")
    for _ in range(2):
        assert command("edge.read", crops, "--save-sr", "sr", "--json", "link.json").status == 0
    assert len(json.loads((tmp_path / "r.json").read_text())["results"]) == len(list((tmp_path / "sr").iterdir())) == 6
    shutil.copy(RELEASED / "digits.npz", "r.npz")
    assert command("edge.parity", "--record", "r.npz", "--samples", 2).status == 0


def test_replacing_another_checkpoints_artifact_is_said_and_a_cut_one_can_be_converted_again(command, tmp_path):
    for seed, folder in enumerate("ab"):
        edge.save(tiny_pipeline("bicubic", seed), tmp_path / folder / "best.pth")
    results = [command("converters.onnx", f"{folder}/best.pth", "--precision", "fp32") for folder in "aab"]
    assert [(r.status, "came from another checkpoint" in r.err) for r in results] == [(0, False), (0, False), (0, True)]
    (artifact := tmp_path / "artifacts/best-fp32.onnx").write_bytes(artifact.read_bytes()[:500])
    (tmp_path / "artifacts/best-fp32.onnx.reference.npz").unlink()
    assert "convert it again" in command("edge.parity").out
    assert command("converters.onnx", "b/best.pth", "--precision", "fp32").status == 0


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "out.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_folder_that_is_not_a_package_is_never_replaced(tmp_path):
    with pytest.raises(InputError, match="is a folder"), atomic(tmp_path):
        pass


@pytest.mark.parametrize("limit_kb", [20, 150], ids=["the temporary folder", "the output"])
def test_a_full_disk_is_one_message(tmp_path, limit_kb):
    """A limit on the size of files fails a write as a full disk does."""
    words = ["-m", "edge.train", RELEASED / "digits.pth", "--data", RELEASED / "numbers", "--validation", 0.25]
    done = python(*words, "--steps", 1, before=["prlimit", f"--fsize={limit_kb * 1000}"], cwd=tmp_path)
    assert (done.returncode, done.stderr.count("error:"), "Traceback" in done.stderr) == (2, 1, False), done.stderr
    assert f"the disk is full ({os.strerror(errno.EFBIG)})" in done.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
