"""The server model as a runtime."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edge.checkpoints import load
from edge.contract import Metadata, Outputs
from edge.models.pipeline import Pipeline

BATCH = 32


def describe(model: Pipeline, precision: str = "fp32", **versions: str) -> Metadata:
    """The metadata of `model` and of artifacts made from it."""
    described = model.describe()
    return Metadata(
        alphabet=model.alphabet,
        precision=precision,
        pipeline_hash=model.fingerprint(),
        input_range=model.input_range,
        architecture=json.dumps({network: described[network] for network in ("sr", "recognizer")}),
        versions=json.dumps({"torch": torch.__version__, **versions}),
    )


class TorchRuntime:
    def __init__(self, model: Pipeline) -> None:
        self.model = model
        self.metadata = describe(model)
        self.engine = f"PyTorch {torch.__version__} on CPU"

    @torch.inference_mode()
    def run(self, images: np.ndarray) -> Outputs:
        batches = [self.model(batch) for batch in torch.tensor(images).split(BATCH)]
        sr, logits = (torch.cat(parts).numpy() for parts in zip(*batches, strict=True))
        return Outputs(sr, logits)


def open_checkpoint(path: str | Path | None, threads: int | None, **options: Any) -> TorchRuntime:
    if threads:
        torch.set_num_threads(threads)
    return TorchRuntime(load(path, **options))
