import json

import pytest

from tests.helpers import RELEASED, python, write_numbers


@pytest.fixture(scope="session")
def vector_files(once, bundled):
    """Of the bundled model, a released file that lacks the newer metadata, and a recognizer with its own sizes."""

    def build(folder):
        write_numbers(folder / "lines", 3, repeats=9)
        convert = (
            "import converters, torch; from tests.apps.recognizer import ALPHABET, Recognizer; torch.manual_seed(0); "
            "converters.convert(Recognizer(), 'own.onnx', alphabet=ALPHABET, input_size='100x24', verify=False)"
        )
        assert python("-c", convert, cwd=folder).returncode == 0
        for name, artifact in artifacts(folder).items():
            done = python("-m", "apps.vectors", artifact, "--data", "lines", "--json", f"{name}.json", cwd=folder)
            assert done.returncode == 0, done.stderr

    def artifacts(folder):
        return {"bundled": bundled[".onnx"], "released": RELEASED / "digits.onnx", "own": folder / "own.onnx"}

    folder = once("vectors", build)
    return {name: (artifact, folder / f"{name}.json") for name, artifact in artifacts(folder).items()}


@pytest.fixture(params=["bundled", "released", "own"])
def artifact_and_vectors(request, vector_files):
    artifact, file = vector_files[request.param]
    return artifact, json.loads(file.read_text())
