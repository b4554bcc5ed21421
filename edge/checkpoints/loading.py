"""The one way in which any checkpoint becomes a pipeline."""

from pathlib import Path
from typing import Any

import torch

from edge.checkpoints import upstream
from edge.checkpoints.input_range import default_input_range
from edge.checkpoints.native import is_ours, unpack
from edge.checkpoints.torch_files import read_torch_file
from edge.checkpoints.weights import state_dict_in
from edge.contract import ASSETS
from edge.data.text_files import read_alphabet
from edge.errors import InputError
from edge.models.crnn import CRNN
from edge.models.pipeline import Pipeline
from edge.ui.terminal import say

BUNDLED = ASSETS / "mobile.pth"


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

    Args:
        path: A checkpoint of ours, or a TSRN, TBSRN, SRResNet or SRCNN file. By default, the bundled model.
        recognizer: A CRNN file, or a checkpoint of ours whose CRNN to take. By default, the checkpoint's own.
        alphabet: A standard CRNN's characters without the blank, or a file with one on each line. By default 0-9a-z.
        input_range: What that CRNN was trained on: "unit" ([0, 1], the default), "signed" or "standardized".
        align_corners: How an SRCNN's sampler was trained. Needed only for files in torch's pre-zip format.

    Raises:
        InputError: A file cannot be loaded. The message names the cause; no file's code is ever run.

    >>> load("tsrn.pth", recognizer="crnn.pth", input_range="signed")
    """
    path, alphabet = Path(path or BUNDLED), read_alphabet(alphabet) if alphabet else None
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
