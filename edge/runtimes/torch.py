"""The server model as a runtime."""

import copy
import json
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edge.checkpoints.loading import load
from edge.checkpoints.user_code import build_module
from edge.checkpoints.user_model import describe, load_weights
from edge.contract import LR_SIZE, Metadata, Outputs, size_text
from edge.data.text_files import read_alphabet
from edge.errors import InputError
from edge.models.architectures import SrNetwork, build_sr
from edge.models.crnn import CRNN
from edge.models.modes import device_of, evaluating
from edge.models.pipeline import Pipeline
from edge.runtimes.torch_threads import set_torch_threads

BATCH = 16


def metadata_of(model: Pipeline) -> Metadata:
    described = model.configuration()
    return Metadata(
        alphabet=model.alphabet,
        precision="fp32",
        pipeline_hash=model.fingerprint(),
        input_range=model.input_range,
        architecture=json.dumps({network: described[network] for network in ("sr", "recognizer")}),
        versions=json.dumps({"torch": torch.__version__}),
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


@dataclass
class TorchRuntime:
    """Runs a module where it lies, in eval mode and in true fp32; with `tf32`, in the process's own arithmetic."""

    model: nn.Module
    metadata: Metadata
    batch: int = 1  # as an artifact runs, and which any module takes
    tf32: bool = False
    map_batches: Callable[..., Iterator[Any]] = map

    def __post_init__(self) -> None:
        self.device = device_of(self.model)
        self.is_on_gpu = self.device.type == "cuda"
        self.engine = f"PyTorch {torch.__version__} on {device_name(self.device)}"

    def run(self, images: np.ndarray) -> Outputs:
        with evaluating(self.model), nullcontext() if self.tf32 else true_float32():
            inputs = torch.tensor(images).contiguous().split(self.batch)
            results = list(self.map_batches(self.model, (batch.to(self.device) for batch in inputs)))
        batches = ((result,) if isinstance(result, Tensor) else result for result in results)
        return Outputs.of(*(torch.cat(parts).contiguous().cpu().numpy() for parts in zip(*batches, strict=True)))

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


def pipeline_runtime(model: Pipeline, device: torch.device | None = None) -> TorchRuntime:
    """A copy of one of our own networks in its fastest form, on a GPU where there is one."""
    fast = copy.deepcopy(model).to(device or best_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    return TorchRuntime(fast, metadata_of(model), BATCH)


def _is_all_ours(model: nn.Module) -> bool:
    if not isinstance(model, Pipeline) or not isinstance(model.sr, SrNetwork) or not isinstance(model.recognizer, CRNN):
        return False
    return all(type(part).__module__.startswith(("edge.", "torch.")) for part in model.modules())


def _module_runtime(
    model: nn.Module, alphabet: Any = None, input_size: str | None = None, **others: Any
) -> TorchRuntime:
    if others:
        option = "--" + next(iter(others)).replace("_", "-")
        raise InputError(f"{option} is for our own networks. A module is run as it is: do that in its code.")
    alphabet = read_alphabet(alphabet) if alphabet else model.alphabet if isinstance(model, Pipeline) else None
    if not alphabet:
        raise InputError("your own module needs --alphabet: the characters after the blank, or a file of them.")
    if (
        isinstance(model, Pipeline)
        and _is_all_ours(model)
        and alphabet == model.alphabet
        and input_size in (None, size_text(LR_SIZE))
    ):
        return pipeline_runtime(model)
    return TorchRuntime(model, describe(model, alphabet, input_size))


def open_checkpoint(source: Any, threads: int | None, module: str | None = None, **options: Any) -> TorchRuntime:
    """`source` is a path or a loaded model. The option `sr="bicubic"` takes the place of our SR network."""
    set_torch_threads(threads)
    if isinstance(source, nn.Module):
        return _module_runtime(source, **options)
    if module:
        own = build_module(module)
        if source:
            load_weights(own, Path(source))
        return _module_runtime(own.to(best_device()).eval(), **options)
    if options.pop("input_size", None) not in (None, size_text(LR_SIZE)):
        raise InputError(f"our networks take {size_text(LR_SIZE)}. --input-size goes with --module.")
    sr = options.pop("sr", None)
    model = load(source, **options)
    return pipeline_runtime(
        Pipeline(build_sr(sr), model.recognizer, model.alphabet, model.input_range) if sr else model
    )
