import json
from base64 import b64decode

import numpy as np
import pytest

import edge
from tests.helpers import RELEASED, assert_refused


@pytest.mark.parametrize("suffix", [".pte", ".onnx", ".mlpackage"])
def test_any_artifact_gets_vectors_that_say_what_the_reader_reads(command, tmp_path, suffix):
    artifact = RELEASED / f"digits{suffix}"
    assert command("apps.vectors", artifact, "--data", RELEASED / "numbers").status == 0
    vectors = json.loads((tmp_path / "vectors.json").read_text())
    assert max(len(case["windows"]) for case in vectors["cases"]) > 2
    case = vectors["cases"][-1]
    pixels = np.frombuffer(b64decode(case["pixels"]), np.uint8).reshape(case["height"], case["width"], 3)
    assert edge.Reader(artifact).read(pixels) == [(case["text"], pytest.approx(case["confidence"]))]
    assert len(b64decode(case["logits"][0])) == 4 * 26 * (len(vectors["metadata"]["alphabet"]) + 1)


def test_vectors_never_replace_a_file_of_the_users(command, tmp_path):
    (tmp_path / "vectors.json").write_text("{}")
    assert_refused(command("apps.vectors", RELEASED / "digits.onnx"), "vectors.json")
