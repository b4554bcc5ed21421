"""Our checkpoint format, and the one way in which any checkpoint is opened."""

from pathlib import Path
from typing import Any

import torch

from edge.contract import ASSETS
from edge.files import atomic
from edge.models.architectures import build_sr
from edge.models.crnn import CRNN, CrnnConfig
from edge.models.pipeline import Pipeline

BUNDLED = ASSETS / "mobile.pth"
FORMAT = "estisr-edge checkpoint"
VERSION = 1


def pack(model: Pipeline, dtype: torch.dtype = torch.float32) -> dict[str, Any]:
    weights = {
        name: tensor.detach().to("cpu", dtype if tensor.is_floating_point() else tensor.dtype).contiguous()
        for name, tensor in model.state_dict().items()
    }
    return {"format": FORMAT, "version": VERSION, **model.describe(), "weights": weights}


def unpack(content: dict[str, Any]) -> Pipeline:
    recognizer = CRNN(CrnnConfig(**content["recognizer"]), len(content["alphabet"]) + 1)
    model = Pipeline(build_sr(**content["sr"]), recognizer, content["alphabet"], content["input_range"])
    model.load_state_dict(content["weights"])
    return model.eval()


def save(model: Pipeline, path: str | Path, dtype: torch.dtype = torch.float32) -> None:
    """Store a pipeline with its configuration and alphabet. `torch.float16` halves the file."""
    with atomic(path) as draft:
        torch.save(pack(model, dtype), draft)


def load(
    path: str | Path | None = None,
    recognizer: str | Path | None = None,
    *,
    alphabet: str | None = None,
    input_range: str | None = None,
    align_corners: bool | None = None,
) -> Pipeline:
    """The server model, in eval mode."""
    return unpack(torch.load(path or BUNDLED, map_location="cpu", weights_only=True))
