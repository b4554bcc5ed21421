import gc
import os
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

import edge
from edge.parity.gate import TOLERANCES
from edge.ui.cli import GC_THRESHOLD
from tests.helpers import WORDS, python, word_image
from tests.tiny import tiny_pipeline

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the tests run side by side
gc.set_threshold(GC_THRESHOLD)  # as the commands do


@pytest.fixture(scope="session")
def shared():
    """The folder of real images and the authors' files, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared, which is absent")
    return folder


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "tiny.pth"
    edge.save(tiny_pipeline(), path)
    return path


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Run `python -m MODULE ARG ...` from a scratch folder, in this process so that torch is imported once."""
    monkeypatch.chdir(tmp_path)

    def run(module, *args):
        monkeypatch.setattr(sys, "argv", [module, *map(str, args)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            runpy.run_module(module, run_name="__main__")
        out, err = capfd.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def needs():
    """Skip where a program is not installed, but never under CI."""

    def check(*programs):
        if missing := [program for program in programs if not shutil.which(program)]:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}; .ci/run installs it")

    return check


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, build)` gives a folder that `build` has filled, once for all the test processes."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root

    def folder_for(name, build):
        folder = root / name
        with FileLock(root / f"{name}.lock"):
            if not (folder / ".done").exists():
                folder.mkdir(exist_ok=True)
                build(folder)
                (folder / ".done").touch()
        return folder

    return folder_for


@pytest.fixture(scope="session")
def bundled(once):
    """What `python -m converters` leaves in artifacts/, by suffix."""

    def build(folder):
        done = python("-m", "converters", "--json", "result.json", cwd=folder)
        assert done.returncode == 0, done.stderr
        (folder / "stdout").write_text(done.stdout)
        (folder / "stderr").write_text(done.stderr)

    folder = once("bundled", build) / "artifacts"
    return {path.suffix: path for path in folder.iterdir() if path.suffix != ".npz"}


@pytest.fixture
def untrained(monkeypatch):
    """Every limit applies, but less evidence is asked for: an untrained network is never sure, and tests are short."""
    monkeypatch.setattr("edge.data.embedded.SAMPLES", 16)
    monkeypatch.setattr("edge.parity.gate.MIN_SAMPLES", 16)
    monkeypatch.setitem(TOLERANCES, "int8", replace(TOLERANCES["int8"], min_sure_samples=0))


@pytest.fixture
def few_steps(monkeypatch):
    """Our pipelines give 8 steps, not 26, so that there is less of their LSTM to unroll."""
    monkeypatch.setattr("edge.models.pipeline.RECOGNIZER_SIZE", (32, 28))


@pytest.fixture
def crops(tmp_path):
    """A folder of sharp words, each named by its number, with a label file."""
    folder = tmp_path / "crops"
    folder.mkdir()
    for number, word in enumerate(WORDS):
        word_image(word).save(folder / f"{number}.png")
    (folder / "labels.tsv").write_text("".join(f"{number}.png\t{word}\n" for number, word in enumerate(WORDS)))
    return folder
