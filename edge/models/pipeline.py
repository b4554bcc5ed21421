"""The server model: super-resolution, then recognition."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any

from torch import Tensor, nn

from edge.contract import INPUT_RANGES, RECOGNIZER_SIZE, SR_SIZE
from edge.models.architectures import SrNetwork, architecture_name
from edge.models.crnn import CRNN
from edge.models.layers.resize import Resize, standardize, to_grey

# The configurations' fields in release 0.1.0, which hashed them all. Add none: see `hashed_settings`.
ALWAYS_HASHED = {
    "EstisrConfig": "channels stem_kernel expansion token_width layers heads hidden "
    "shrinking denoise residual stn_width",
    "BackboneConfig": "blocks mask stn",
    "SrcnnConfig": "mask stn align_corners",
    "CrnnConfig": "channels hidden stages batch_norms",
}


def hashed_settings(config: Any) -> dict[str, Any]:
    """A later field counts only where it differs from its default, so that adding it changes no stored hash."""
    always = ALWAYS_HASHED.get(type(config).__name__, "").split()
    values = asdict(config)
    return {f.name: values[f.name] for f in fields(config) if f.name in always or values[f.name] != f.default}


class RecognizerInput(nn.Module):
    """RGB at 32 x 128 -> grey at 32 x 100, in the range that the recognizer was trained on."""

    def __init__(self, input_range: str) -> None:
        super().__init__()
        if input_range not in INPUT_RANGES:
            raise ValueError(f"the input range must be one of {', '.join(INPUT_RANGES)}, not {input_range!r}")
        self.input_range = input_range
        self.resize = Resize(SR_SIZE, RECOGNIZER_SIZE)

    def forward(self, sr: Tensor) -> Tensor:
        grey = self.resize(to_grey(sr))
        if self.input_range == "standardized":
            return standardize(grey)[0]
        return 2 * grey - 1 if self.input_range == "signed" else grey


class Pipeline(nn.Module):
    """`image` (N x 3 x 16 x 64, in [0, 1]) -> `sr` (N x 3 x 32 x 128) and `logits` (N x T x C)."""

    def __init__(self, sr: SrNetwork, recognizer: CRNN, alphabet: str, input_range: str) -> None:
        super().__init__()
        self.sr = sr
        self.recognizer_input = RecognizerInput(input_range)
        self.recognizer = recognizer
        self.alphabet = alphabet

    @property
    def input_range(self) -> str:
        return self.recognizer_input.input_range

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        sr = self.sr(image)
        return sr, self.recognizer(self.recognizer_input(sr))

    def configuration(self, settings: Callable[[Any], dict[str, Any]] = asdict) -> dict[str, Any]:
        """All that defines the pipeline but its weights, in plain values."""
        return {
            "sr": {"architecture": architecture_name(self.sr), **settings(self.sr.config)},
            "recognizer": settings(self.recognizer.config),
            "alphabet": self.alphabet,
            "input_range": self.input_range,
        }

    def fingerprint(self) -> str:
        """The pipeline's hash, which ties an artifact to its reference."""
        digest = hashlib.sha256(json.dumps(self.configuration(hashed_settings), sort_keys=True).encode())
        for name, tensor in sorted(self.state_dict().items()):
            if tensor.is_floating_point():  # not the batch norms' counters, which some files lack
                digest.update(name.encode())
                digest.update(tensor.detach().float().cpu().numpy().tobytes())
        return digest.hexdigest()
