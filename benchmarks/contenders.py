"""Everything that the speed comparison times, behind one interface."""

import json
import platform
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import edge
from android_bench import exchange
from android_bench.build import launcher, runner_folder
from converters.job import Job
from edge import ctc, metrics
from edge.checkpoints.source import ModelSource
from edge.contract import LR_SIZE, Outputs
from edge.data.images import open_image, resize_pixels, to_float
from edge.data.samples import Entry
from edge.errors import InputError
from edge.files import size_bytes
from edge.parity.gate import judge
from edge.runtimes import runtime_module
from edge.runtimes.onnx import open_session
from edge.ui.terminal import track

PP_OCR_SIZE = (48, 192)
Infer = Callable[[np.ndarray], Sequence[Any]]


@dataclass(frozen=True)
class Contender:
    name: str
    model: Path | ModelSource  # a .pte, a .onnx, OpenVINO's .xml, or what to run in PyTorch
    alphabet: Sequence[str]
    size: tuple[int, int] = LR_SIZE
    convert_s: float | None = None
    float_type: str = "f32"  # OpenVINO's
    is_pp_ocr: bool = False  # it takes BGR in [-1, 1]
    windows: int = 1  # the runs that one crop takes
    missed_limits: list[str] | None = None  # where it was judged as it was built

    def import_runtime(self) -> Any:
        is_openvino = isinstance(self.model, Path) and self.model.suffix == ".xml"
        return import_module("benchmarks.openvino_recipes" if is_openvino else runtime_module(self.model))

    def open(self, threads: int) -> Infer:
        """Each runtime bare, with none of our checks around it."""
        if isinstance(self.model, ModelSource):
            torch.set_num_threads(threads)
            module = deployed_module(self.model)
            return torch.inference_mode()(lambda image: _as_tuple(module(torch.from_numpy(image))))
        if self.model.suffix == ".xml":
            return self.import_runtime().open_saved(self.model, threads, self.float_type)
        return self.import_runtime().open_bare(self.model, threads)

    @property
    def size_mb(self) -> float | None:
        if isinstance(self.model, ModelSource):
            return None
        return size_bytes(self.model.with_suffix(".bin") if self.model.suffix == ".xml" else self.model) / 1e6

    def prepared(self, entry: Entry) -> np.ndarray:
        image = to_float(resize_pixels(open_image(entry.image), self.size))[None]
        return np.ascontiguousarray(2 * image[:, ::-1] - 1) if self.is_pp_ocr else image

    def accuracy(self, entries: list[Entry]) -> float:
        infer, right = self.open(1), 0
        for entry in track(entries, f"Reading with {self.name}"):
            [(text, _)] = ctc.decode(np.asarray(infer(self.prepared(entry))[-1]), self.alphabet)
            right += metrics.is_correct(text, entry.label or "", "")
        return right / len(entries)

    def find_missed_limits(self, job: Job) -> list[str]:
        """Those of the int8 gate. An untrained model is sure of no sample, which is no fault of a file."""
        infer = self.open(1)

        def run(images: np.ndarray) -> Outputs:
            rows = [[np.asarray(output).copy() for output in infer(image[None])] for image in images]
            return Outputs.of(*map(np.concatenate, zip(*rows, strict=True)))

        verdict = judge(job.reference, replace(job.server.metadata, precision="int8"), run)
        missed = [row.name for row in verdict.criteria if not row.passed and not row.name.startswith("samples")]
        return missed or verdict.failures


def _as_tuple(outputs: Any) -> Sequence[Any]:
    return (outputs,) if isinstance(outputs, torch.Tensor) else outputs


def deployed_module(source: ModelSource) -> nn.Module:
    """What the peers get: the model with its RIRBs fused, as the paper deploys it."""
    fused = edge.reparameterize(Job(source).server.model).eval()
    return fused.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]


def pp_ocr() -> Contender:
    package = find_spec("rapidocr")
    if package is None or package.origin is None:
        raise InputError('PP-OCR comes in the package rapidocr. Install it: pip install ".[benchmarks]"')
    file = Path(package.origin).with_name("models") / "PP-OCRv6_rec_small.onnx"
    characters = open_session(file, 1).get_modelmeta().custom_metadata_map["character"].splitlines()
    return Contender("PP-OCRv6 small", file, [*characters, " "], PP_OCR_SIZE, is_pp_ocr=True)


def runner_peak_mb(file: Path, size: tuple[int, int]) -> float:
    """The whole process of the C++ runner, which is what an app pays for a .pte."""
    with tempfile.TemporaryDirectory() as folder:
        np.zeros((3, *size), np.float32).tofile(f"{folder}/images")
        words = launcher(str(runner_folder("executorch", platform.machine())), "executorch", platform.machine())
        words += exchange.arguments(str(file), f"{folder}/images", None, 1, 5, [], (1, 3, *size))
        return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["peak_memory_mb"]
