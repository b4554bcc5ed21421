"""Our own checkpoint format."""

from pathlib import Path
from typing import Any

import torch

from edge.checkpoints.weights import build_with_weights, check_limits, reading_configuration
from edge.contract import check_version
from edge.files import atomic
from edge.models.architectures import build_sr
from edge.models.crnn import CRNN, CrnnConfig
from edge.models.pipeline import Pipeline

FORMAT = "estisr-edge checkpoint"
VERSION = 1


def pack(model: Pipeline, dtype: torch.dtype = torch.float32) -> dict[str, Any]:
    weights = {
        name: tensor.detach().to("cpu", dtype if tensor.is_floating_point() else tensor.dtype).contiguous()
        for name, tensor in model.state_dict().items()
    }
    return {"format": FORMAT, "version": VERSION, **model.configuration(), "weights": weights}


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
    """Store a pipeline with its configuration and alphabet.

    Args:
        model: What `edge.load` or `edge.create` gave, trained or not.
        path: The file to write. It appears whole or not at all.
        dtype: Of the stored weights. `torch.float16` halves the file.

    >>> save(load(), "model.pth")
    """
    content = pack(model, dtype)
    unpack(content, Path("the model"))  # never write what could not be loaded, such as a re-parameterized copy
    write(content, Path(path))


def write(content: dict[str, Any], path: Path) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        torch.save(content, file)
