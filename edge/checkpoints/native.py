"""Our checkpoint format, and the one way in which any checkpoint becomes a pipeline."""

from pathlib import Path
from typing import Any

import torch

from edge.checkpoints import upstream
from edge.checkpoints.input_range import default_input_range
from edge.checkpoints.torch_files import read_torch_file
from edge.checkpoints.weights import build_with_weights, check_limits, reading_configuration, state_dict_in
from edge.contract import ASSETS, check_version
from edge.data.text_files import read_alphabet
from edge.errors import InputError
from edge.files import atomic
from edge.models.architectures import build_sr
from edge.models.crnn import CRNN, CrnnConfig
from edge.models.pipeline import Pipeline
from edge.ui.terminal import say

BUNDLED = ASSETS / "mobile.pth"
FORMAT = "estisr-edge checkpoint"
VERSION = 1


def pack(model: Pipeline, dtype: torch.dtype = torch.float32) -> dict[str, Any]:
    weights = {
        name: tensor.detach().to("cpu", dtype if tensor.is_floating_point() else tensor.dtype).contiguous()
        for name, tensor in model.state_dict().items()
    }
    return {"format": FORMAT, "version": VERSION, **model.describe(), "weights": weights}


def is_ours(content: dict[str, Any]) -> bool:
    return content.get("format") == FORMAT


def unpack(content: dict[str, Any], path: Path) -> Pipeline:
    check_version(path, "checkpoint", content.get("version"), VERSION)

    def build() -> Pipeline:
        recognizer = CRNN(CrnnConfig(**content["recognizer"]), len(content["alphabet"]) + 1)
        return Pipeline(build_sr(**content["sr"]), recognizer, content["alphabet"], content["input_range"])

    with reading_configuration(path):
        check_limits(content["sr"])
        check_limits(content["recognizer"])
        return build_with_weights(build, content["weights"], path).eval()


def save(model: Pipeline, path: str | Path, dtype: torch.dtype = torch.float32) -> None:
    """Store a pipeline with its configuration and alphabet. `torch.float16` halves the file."""
    content = pack(model, dtype)
    unpack(content, Path("the model"))  # never write what could not be loaded, such as a re-parameterized copy
    write(content, Path(path))


def write(content: dict[str, Any], path: Path) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        torch.save(content, file)


def load_recognizer(
    path: Path, content: dict[str, Any], alphabet: str | None, input_range: str | None
) -> tuple[CRNN, str, str]:
    """A CRNN, its alphabet and its input range, from a checkpoint of ours or a standard CRNN file."""
    if not is_ours(content):
        crnn, alphabet = upstream.load_crnn(state_dict_in(content), path, alphabet)
        return crnn, alphabet, input_range or default_input_range(crnn, alphabet, path)
    model = unpack(content, path)
    _refuse_overrides(model, alphabet, input_range)
    return model.recognizer, model.alphabet, model.input_range


def _refuse_overrides(model: Pipeline, alphabet: str | None, input_range: str | None) -> None:
    for option, given, stored in (
        ("alphabet", alphabet, model.alphabet),
        ("input-range", input_range, model.input_range),
    ):
        if given not in (None, stored):
            raise InputError(f"--{option} describes a standard CRNN given as --recognizer; this one stores its own.")


def load(
    path: str | Path | None = None,
    recognizer: str | Path | None = None,
    *,
    alphabet: str | Path | None = None,
    input_range: str | None = None,
    align_corners: bool | None = None,
) -> Pipeline:
    """The server model, in eval mode: the bundled one, a checkpoint of ours, or the authors' files.

    >>> load("tsrn.pth", recognizer="crnn.pth", input_range="signed")
    """
    path, alphabet = Path(path or BUNDLED), read_alphabet(alphabet) if isinstance(alphabet, Path) else alphabet
    content = read_torch_file(path)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        if not is_ours(content):
            sr = upstream.load_sr(state_dict_in(content), path, align_corners)
            if recognizer is None:
                say(f"{path} holds no recognizer, so the bundled one is used. Give yours with --recognizer.")
        elif recognizer is None:
            model = unpack(content, path)
            _refuse_overrides(model, alphabet, input_range)
            return model
        else:
            sr = unpack(content, path).sr
        source = Path(recognizer or BUNDLED)
        return Pipeline(sr, *load_recognizer(source, read_torch_file(source), alphabet, input_range)).eval()
