"""The bundled artifacts on their runtimes."""

import shutil

import numpy as np
import pytest
import torch
from executorch.runtime import Runtime

import edge
from edge.data.embedded import embedded_samples
from edge.data.samples import stack_images
from edge.errors import InputError
from edge.files import size_bytes
from edge.runtimes import open_model, read_metadata, runtime_module
from edge.runtimes.mil import OPERATORS
from tests.helpers import RELEASED, ROOT, WORDS, assert_refused, python

SUFFIXES = [".pte", ".mlpackage", ".onnx"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_artifacts_read_words_and_carry_their_metadata(bundled, crops, suffix):
    reader = edge.Reader(bundled[suffix])
    assert [text for text, _ in reader.read(sorted(crops.glob("*.png")))] == WORDS
    assert (reader.runtime.metadata.alphabet, reader.runtime.metadata.pipeline_hash) == (
        edge.load().alphabet,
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


def test_the_bare_runtime_loads_the_pte_from_disk_and_runs_it_twice(bundled):
    program = Runtime.get().load_program(bundled[".pte"])
    assert program.load_method("alphabet").execute([]) == [alphabet := edge.load().alphabet]
    forward, image = program.load_method("forward"), torch.rand(1, 3, 16, 64)
    first, second = forward.execute([image]), forward.execute([image])
    assert [tuple(output.shape) for output in first] == [(1, 3, 32, 128), (1, 26, len(alphabet) + 1)]
    assert all(map(torch.equal, first, second, strict=True))


def test_onnx_int8_is_right_on_a_processor_without_vnni(bundled, needs):
    needs("qemu-x86_64")
    haswell = ["qemu-x86_64", "-cpu", "Haswell"]
    done = python("-m", "edge.parity", bundled[".onnx"], "--samples", 32, before=haswell, OPENBLAS_CORETYPE="Haswell")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_interpreter_refuses_an_operator_that_it_lacks(bundled, monkeypatch):
    monkeypatch.delitem(OPERATORS, "elu")
    with pytest.raises(InputError, match="lacks the operator elu"):
        open_model(bundled[".mlpackage"])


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


def test_onnx_runtime_leaves_no_device_identifier(bundled, crops, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    (home := tmp_path / "home").mkdir()
    done = python(
        "-m", "edge.read", crops, "--model", bundled[".onnx"], HOME=str(home), XDG_CACHE_HOME=str(home), CI=""
    )
    assert (done.returncode, list(home.iterdir())) == (0, [])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_metadata_is_read_without_loading_the_artifact(bundled, monkeypatch, suffix):
    wanted = open_model(bundled[suffix]).metadata
    monkeypatch.delattr(f"{runtime_module(bundled[suffix])}.Artifact")
    assert read_metadata(bundled[suffix]) == wanted
