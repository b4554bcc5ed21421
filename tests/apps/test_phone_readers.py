"""All of TextReader.kt and TextReader.swift but their adapters, against the vectors."""

import re
import shutil
import subprocess
from base64 import b64decode, b64encode
from functools import partial

import onnx
import pytest

from edge.contract import ARTIFACT_VERSION, Geometry
from edge.data.windows import MAX_ASPECT
from tests.apps.crops import random_cases
from tests.helpers import ROOT

READERS = [ROOT / "apps" / name for name in ("android/TextReader.kt", "ios/TextReader.swift", "web/text-reader.js")]


def without_adapters(reader):
    return reader.read_text().split("// ---- The adapter")[0]


def compile_with_check(reader, compiler, folder):
    (folder / reader.name).write_text(without_adapters(reader))
    words = [*compiler, reader.name, ROOT / "tests/apps" / f"Check{reader.suffix}"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def kotlin(needs, once):
    needs("kotlinc", "java")
    words = ["kotlinc", "-Werror", "-include-runtime", "-d", "check.jar"]
    return ["java", "-jar", once("kotlin", partial(compile_with_check, READERS[0], words)) / "check.jar"]


@pytest.fixture
def swift(once):
    if not shutil.which("swiftc"):
        pytest.skip("needs swiftc, which Debian 12 and conda-forge lack")
    words = ["swiftc", "-swift-version", "6", "-warnings-as-errors", "-O", "-o", "check"]
    return [once("swift", partial(compile_with_check, READERS[1], words)) / "check"]


@pytest.fixture(params=["kotlin", "swift"])
def read(request):
    """Gives a line of output for each case."""
    command = request.getfixturevalue(request.param)

    def run(metadata, cases):
        lines = [" ".join(f"{name} {b64encode(value.encode()).decode()}" for name, value in metadata.items())]
        lines += [
            " ".join([str(case["width"]), str(case["height"]), case["pixels"], *case["logits"]]) for case in cases
        ]
        return subprocess.check_output(command, input="\n".join(lines), text=True).splitlines()

    return run


def test_a_reader_gives_the_vectors_to_the_bit(read, artifact_and_vectors):
    artifact, vectors = artifact_and_vectors
    stored = {entry.key: entry.value for entry in onnx.load(artifact).metadata_props}
    cases = vectors["cases"] + random_cases(artifact)
    for case, line in zip(cases, read(stored, cases), strict=True):
        text, confidence, *windows = line.split(" ")
        assert windows == case["windows"], case["name"]
        assert (b64decode(text).decode(), float(confidence)) == (case["text"], pytest.approx(case["confidence"], 1e-9))


@pytest.mark.parametrize(
    ("metadata", "width", "cause"),
    [
        ({"author": "a stranger"}, 1, "no alphabet"),
        ({"alphabet": "a", "format_version": str(ARTIFACT_VERSION + 1)}, 1, "newer"),
        ({"alphabet": "a"}, 0, "at least one pixel"),
        ({"alphabet": "a"}, MAX_ASPECT + 1, "Cut it"),
    ],
)
def test_a_reader_names_what_it_refuses(read, metadata, width, cause):
    [line] = read(metadata, [{"width": width, "height": 1, "pixels": "AAAA" * width, "logits": []}])
    assert cause in line


@pytest.mark.parametrize("reader", READERS, ids=lambda path: path.suffix)
def test_every_reader_has_our_limits_and_defaults(reader):
    code = without_adapters(reader)
    assert re.search(rf"(?i)newest_?format = {ARTIFACT_VERSION}\b", code)
    assert re.search(rf"(?i)max_?aspect = {MAX_ASPECT}\b", code)
    for name in "input_size", "window_stride", "window_margin_steps", "line_scale":
        assert re.search(rf'{name}\W+"{re.escape(Geometry().to_metadata()[name])}"', code), name


def test_the_swift_reader_has_the_functions_of_the_kotlin_in_their_order():
    kotlin, swift = (re.findall(r"\bfunc? (\w+)\(", without_adapters(reader)) for reader in READERS[:2])
    assert swift == kotlin != []
