"""Each kind of file that we read, damaged at random."""

import json
import shutil
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

import edge
from edge.bench.regression import read_baseline
from edge.data.datasets import open_data
from edge.data.images import open_image
from edge.data.labels import read_labels
from edge.data.samples import load_samples, sample_evenly
from edge.errors import InputError
from edge.parity.reference_file import read_reference
from edge.runtimes import open_model
from edge.train.guide.guide import load_guide
from tests.helpers import FIXTURES, RELEASED, encoded, word_image, write_lmdb
from tests.tiny import tiny_pipeline


@st.composite
def damages(draw):
    """A function that cuts a file short, or zeroes, scrambles or flips a part of it."""
    kind, place = draw(st.sampled_from(["cut", "zero", "scramble", "flip"])), draw(st.integers(0, 1000)) / 1000
    length, seed = draw(st.sampled_from([1, 16, 4096, 1 << 18])), draw(st.integers(0, 999))

    def damage(content):
        start = int(place * (len(content) - 1))
        part = content[start : start + length]
        replacements = {
            "zero": bytes(len(part)),
            "scramble": np.random.default_rng(seed).bytes(len(part)),
            "flip": bytes([part[0] ^ 1 << seed % 8]) + part[1:],
        }
        return content[:start] if kind == "cut" else content[:start] + replacements[kind] + content[start + length :]

    return damage


def outputs_of(path):
    return open_model(path).run(np.full((1, 3, 16, 64), 0.5, np.float32)).logits.tobytes()


def guide_weights(path):
    return [tensor.tolist() for tensor in load_guide(path, "0", None).state_dict().values()]


def reference_outputs(path):
    return [(samples[0].label, outputs.logits.tobytes()) for samples, outputs in read_reference(path).batches()]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("digits.pth", outputs_of),
        ("guide.pth", guide_weights),
        ("digits.npz", reference_outputs),
        ("digits.pte", outputs_of),
    ],
)
@given(damage=damages())
def test_a_damaged_file_of_ours_is_refused_unless_it_gives_the_same_result(tmp_path_factory, name, read, damage):
    (path := tmp_path_factory.mktemp("damaged") / name).write_bytes(damage((RELEASED / name).read_bytes()))
    with suppress(InputError):
        assert read(path) == read(RELEASED / name)


@pytest.mark.parametrize(
    "pattern", ["*.onnx", "*.mlpackage/**/*.mlmodel", "*.mlpackage/**/*.bin", "*.mlpackage/Manifest.json"]
)
@given(damage=damages())
@settings(max_examples=12)
def test_any_damage_to_an_artifact_is_refused(bundled, tmp_path_factory, pattern, damage):
    original, folder = bundled["." + pattern[2:].split("/")[0]], tmp_path_factory.mktemp("damaged")
    (shutil.copytree if original.is_dir() else shutil.copy)(original, folder / original.name)
    [file] = folder.glob(pattern)
    file.write_bytes(damaged := damage(whole := file.read_bytes()))
    if pattern.endswith("json"):  # most of it is free text
        from edge.runtimes.coreml import read_package

        with suppress(InputError):
            assert read_package(folder / original.name)[0] == read_package(original)[0]
    elif damaged != whole:
        with pytest.raises(InputError):
            open_model(folder / original.name)
    shutil.rmtree(folder)


@pytest.mark.parametrize("form", ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIC"])
@given(damage=damages())
def test_a_damaged_image_is_a_picture_or_one_line(form, damage):
    whole = (
        (FIXTURES / "labels/heic/IMG_0001.HEIC").read_bytes() if form == "HEIC" else encoded(word_image("Exit"), form)
    )
    try:
        assert open_image(damage(whole), "mine").mode == "RGB"
    except InputError as error:
        assert str(error).startswith("cannot read mine") and "\n" not in str(error)


@pytest.mark.parametrize(
    "name",
    ["third-column/labels.csv", "mmocr/labels.json", "hugging-face/metadata.jsonl", "paddle-several-images/rec_gt.txt"],
)
@given(damage=damages())
def test_a_damaged_label_file_is_labels_or_a_message(tmp_path_factory, name, damage):
    original = FIXTURES / "labels" / name
    (path := tmp_path_factory.mktemp("damaged") / original.name).write_bytes(damage(original.read_bytes()))
    try:
        assert 0 < len(read_labels(path)) <= 4
    except InputError as error:
        assert str(path) in str(error)


@given(damage=damages())
def test_damaged_old_weights_and_baselines_get_a_message(tmp_path_factory, damage):
    folder, weights = tmp_path_factory.mktemp("damaged"), tiny_pipeline("srcnn").sr.state_dict()
    torch.save(weights, folder / "old.pth", _use_new_zipfile_serialization=False)
    save_file(weights, folder / "m.safetensors")
    row = {"model": "m", "device": {"model": "a"}, "threads": 1, "latency_ms": {"p50": 1}, "peak_memory_mb": 2}
    (folder / "a.json").write_text(json.dumps({"results": [row]}))
    for path, read in (
        (folder / "old.pth", edge.load),
        (folder / "m.safetensors", edge.load),
        (folder / "a.json", read_baseline),
    ):
        path.write_bytes(damage(path.read_bytes()))
        try:
            read(path)
        except InputError as error:
            assert str(path) in str(error)


@given(st.integers(1, 99), st.booleans())
def test_an_lmdb_whose_tail_is_lost_is_refused_or_its_images_are_reported(tmp_path_factory, percent, is_zeroed):
    file = write_lmdb(tmp_path_factory.mktemp("damaged") / "set", 60) / "data.mdb"
    whole = file.read_bytes()
    kept = whole[: len(whole) * percent // 100 // 4096 * 4096]
    file.write_bytes(kept.ljust(len(whole), b"\0") if is_zeroed else kept)
    with pytest.raises(InputError, match="LMDB"):
        list(load_samples(sample_evenly(open_data(file.parent), None), []))
