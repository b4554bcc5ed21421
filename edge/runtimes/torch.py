"""The server model as a runtime."""

import copy
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from edge.checkpoints.loading import load
from edge.contract import Metadata, Outputs
from edge.models.architectures import build_sr
from edge.models.pipeline import Pipeline
from edge.runtimes.torch_threads import set_torch_threads

BATCH = 16


def metadata_of(model: Pipeline, precision: str = "fp32", **versions: str) -> Metadata:
    """The metadata of `model` and of artifacts made from it."""
    described = model.configuration()
    return Metadata(
        alphabet=model.alphabet,
        precision=precision,
        pipeline_hash=model.fingerprint(),
        input_range=model.input_range,
        architecture=json.dumps({network: described[network] for network in ("sr", "recognizer")}),
        versions=json.dumps({"torch": torch.__version__, **versions}),
    )


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU ({platform.machine()})"


@contextmanager
def true_float32() -> Iterator[None]:
    """No TF32 or bf16 inside float32 operators, whatever torch's defaults or the host program have chosen."""
    backends: Any = torch.backends
    switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    switches += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


class TorchRuntime:
    """Runs on a GPU where there is one, in true fp32; with `tf32`, in the process's own arithmetic."""

    def __init__(
        self, model: nn.Module, metadata: Metadata, device: torch.device | None = None, tf32: bool = False
    ) -> None:
        self.metadata, self.device, self.tf32 = metadata, device or best_device(), tf32
        self.model = copy.deepcopy(model).to(self.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self.is_on_gpu = self.device.type == "cuda"
        self.engine = f"PyTorch {torch.__version__} on {device_name(self.device)}"

    @torch.inference_mode()
    def run(self, images: np.ndarray) -> Outputs:
        with nullcontext() if self.tf32 else true_float32():
            batches = [self.model(batch.to(self.device)) for batch in torch.tensor(images).contiguous().split(BATCH)]
        sr, logits = (torch.cat(parts).contiguous().cpu().numpy() for parts in zip(*batches, strict=True))
        return Outputs(sr, logits)

    @torch.inference_mode()
    def gpu_milliseconds(self, images: np.ndarray) -> float:
        """By CUDA events, without the copies and with torch's default arithmetic, as the paper measures."""
        batch = torch.tensor(images, device=self.device)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        self.model(batch)
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    def gpu_peak_memory_mb(self) -> float:
        return torch.cuda.max_memory_allocated(self.device) / 1e6


def open_checkpoint(source: Any, threads: int | None, sr: str | None = None, **options: Any) -> TorchRuntime:
    """`source` is a path or a loaded model. `sr="bicubic"` takes the SR network's place."""
    set_torch_threads(threads)
    model = source if isinstance(source, Pipeline) else load(source, **options)
    if sr:
        model = Pipeline(build_sr(sr), model.recognizer, model.alphabet, model.input_range).eval()
    return TorchRuntime(model, metadata_of(model))
