"""Named pipelines, untrained."""

from dataclasses import dataclass, field
from typing import Any

from edge.contract import ALPHANUMERIC, PRINTABLE
from edge.errors import InputError
from edge.models.architectures import build_sr
from edge.models.crnn import CRNN, CrnnConfig
from edge.models.pipeline import Pipeline


@dataclass(frozen=True)
class Preset:
    architecture: str
    sr: dict[str, Any] = field(default_factory=dict)  # where it differs from the architecture's defaults
    recognizer: CrnnConfig = field(default_factory=CrnnConfig)
    alphabet: str = ALPHANUMERIC
    input_range: str = "unit"


MOBILE_SR = {
    "channels": 48,
    "stem_kernel": 5,
    "token_width": 64,
    "layers": 2,
    "heads": 2,
    "hidden": 128,
    "residual": True,
    "stn_width": 32,
}
MOBILE_CRNN = CrnnConfig(channels=(48, 96, 192, 192, 256, 256, 256), hidden=160, batch_norms=tuple(range(7)))

PRESETS = {
    "mobile": Preset("estisr", MOBILE_SR, MOBILE_CRNN, PRINTABLE, "standardized"),
    "mobile-no-sr": Preset("bicubic", {}, MOBILE_CRNN, PRINTABLE, "standardized"),
    "paper": Preset("estisr"),
    "tsrn": Preset("tsrn"),
    "tbsrn": Preset("tbsrn"),
    "srresnet": Preset("srresnet"),
    "srcnn": Preset("srcnn"),
}


def create(preset: str = "mobile", alphabet: str | None = None, **sr_settings: Any) -> Pipeline:
    """An untrained pipeline, in eval mode.

    Args:
        preset: mobile, mobile-no-sr, paper, tsrn, tbsrn, srresnet or srcnn.
        alphabet: The characters to read, without the blank. By default, the preset's.
        sr_settings: Fields of the SR network's configuration, in place of the preset's.

    >>> create("paper", shrinking=False)  # the paper's plain-attention variant
    """
    if preset not in PRESETS:
        raise InputError(f"there is no preset {preset!r}. Choose one of {', '.join(PRESETS)}.")
    chosen = PRESETS[preset]
    alphabet = alphabet or chosen.alphabet
    sr = build_sr(chosen.architecture, **chosen.sr | sr_settings)
    return Pipeline(sr, CRNN(chosen.recognizer, len(alphabet) + 1), alphabet, chosen.input_range).eval()
