"""Whole files are named for what they are, and our faults are called ours."""

import pickle
import shutil
import zipfile

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file

import edge
from converters.targets.executorch.partitioner import lower_to_xnnpack
from edge.checkpoints.native import pack
from edge.errors import InputError
from tests.helpers import RELEASED, assert_refused, python, word_image
from tests.tiny import Sketch, tiny_pipeline

IMAGE = (torch.zeros(1, 3, 16, 64),)


def write_onnx(path):
    value = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Relu", ["x"], ["y"])], "g", [value("x", 1, [1])], [value("y", 1, [1])]
    )
    onnx.save(onnx.helper.make_model(graph, producer_name="other"), path)


def write_arrays(path):
    with path.open("wb") as file:
        np.savez(file, a=np.ones(3))


def write_torchscript(path):
    """Torch no longer writes one. This member is how it tells one from a checkpoint."""
    torch.save({}, path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("script/constants.pkl", pickle.dumps(()))


WHOLE_FILES = {
    "m.pt2": ("torch.export", lambda path: torch.export.save(torch.export.export(Sketch(), IMAGE), path)),
    "script.pt": ("TorchScript", write_torchscript),
    "m.safetensors": ("another network's", lambda path: save_file(Sketch().state_dict(), path)),
    "crnn.pth": (
        "another network's",
        lambda path: torch.save({f"conv{i}.weight": torch.ones(1, 1, 3, 3) for i in range(7)}, path),
    ),
    "bare.pth": ("edge.save", lambda path: torch.save(tiny_pipeline().state_dict(), path)),
    "module.pth": ("edge.save", lambda path: torch.save(tiny_pipeline(), path)),
    "protocol.pth": ("pickle_protocol", lambda path: torch.save({"a": torch.ones(1)}, path, pickle_protocol=5)),
    "m.pdparams": ("Paddle", lambda path: path.write_bytes(pickle.dumps({"a": 1}))),
    "m.npz": ("NumPy archive", write_arrays),
    "picture.pth": ("an image", lambda path: word_image("a").save(path, "PNG")),
    "onnx.pth": ("end in .onnx", lambda path: shutil.copy(RELEASED / "digits.onnx", path)),
    "onnx.pte": ("end in .onnx", lambda path: shutil.copy(RELEASED / "digits.onnx", path)),
    "checkpoint.onnx": ("PyTorch checkpoint", lambda path: shutil.copy(RELEASED / "digits.pth", path)),
    "pointer.pte": ("git lfs pull", lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n")),
    "stranger.onnx": ("did not write", write_onnx),
    "stranger.pte": (
        "did not write",
        lambda path: path.write_bytes(lower_to_xnnpack(torch.export.export(Sketch(), IMAGE)).to_executorch().buffer),
    ),
}


@pytest.mark.parametrize("name", WHOLE_FILES)
def test_a_whole_file_is_never_called_damaged(command, crops, tmp_path, name):
    words, write = WHOLE_FILES[name]
    write(tmp_path / name)
    result = command("edge.read", crops, "--model", name)
    assert_refused(result, name, words)
    assert not any(word in result.err for word in ("damaged", "truncated", "Copy"))


def test_the_advice_for_a_pickled_module_helps_and_safetensors_load(tmp_path):
    sr = tiny_pipeline("srcnn").sr
    torch.save(torch.nn.Sequential(*sr), tmp_path / "m.pth")
    with pytest.raises(InputError, match=r"state_dict\(\), path\). .*--module"):
        edge.load(tmp_path / "m.pth")
    torch.save(sr.state_dict(), tmp_path / "m.pth")
    save_file(sr.state_dict(), tmp_path / "m.safetensors")
    assert edge.load(tmp_path / "m.pth").fingerprint() == edge.load(tmp_path / "m.safetensors").fingerprint()


@pytest.mark.parametrize("suffix", [".pte", ".onnx"])
def test_an_error_of_ours_has_its_own_status_and_blames_no_file(command, bundled, crops, monkeypatch, suffix):
    monkeypatch.setattr("edge.contract.from_known_fields", lambda *_: {}["oops"])
    result = command("edge.read", crops, "--model", bundled[suffix])
    assert_refused(result, "internal error", "KeyError", "--verbose", status=3)
    assert "Traceback" in command("edge.read", crops, "--model", bundled[suffix], "--verbose").err


def test_a_native_crash_shows_its_last_lines():
    work = "lambda _: [os.write(2, b'noise\\n' * 999 + b'assertion failed in kernel.c\\n'), os.abort()]"
    done = python("-c", f"import os; from edge.ui import cli; cli.run(cli.parser('a', ''), {work})")
    assert done.returncode < 0
    assert all(words in done.stderr for words in ("error: the process crashed", "kernel.c", "<lambda>"))
    assert len(done.stderr.splitlines()) < 20


@pytest.mark.parametrize("weights", ["absent", "one value repeated"])
def test_a_small_file_cannot_ask_for_gigabytes(tmp_path, weights):
    content = pack(tiny_pipeline())
    content["sr"] |= {"channels": 2044, "token_width": 2048, "layers": 64, "hidden": 2048, "heads": 64}
    if weights != "absent":
        with torch.device("meta"):
            shapes = edge.create(
                "paper", **{k: v for k, v in content["sr"].items() if k != "architecture"}
            ).sr.state_dict()
        content["weights"] |= {f"sr.{name}": torch.ones(()).expand(tensor.shape) for name, tensor in shapes.items()}
        content["weights"] = {
            k: v for k, v in content["weights"].items() if k.removeprefix("sr.") in shapes or k[0] == "r"
        }
    torch.save(content, tmp_path / "m.pth")
    script = "import edge.bench.stopwatch as s, edge\ntry: edge.load('m.pth')\nfinally: print(s.memory_mb('VmHWM'))"
    done = python("-c", script, cwd=tmp_path)
    assert "InputError" in done.stderr.splitlines()[-1]
    assert float(done.stdout) < 1000
