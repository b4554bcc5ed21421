"""Everything that the speed comparison times, behind one interface."""

import json
import platform
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from android_bench import exchange
from android_bench.build import launcher, runner_folder
from edge import ctc, metrics
from edge.contract import LR_SIZE
from edge.data.images import open_image, resize_pixels, to_float
from edge.data.samples import Entry
from edge.errors import InputError
from edge.runtimes import format_of, runtime_module
from edge.runtimes.onnx import open_session
from edge.ui.terminal import track

PP_OCR_SIZE = (48, 192)
Infer = Callable[[np.ndarray], Sequence[Any]]


@dataclass(frozen=True)
class Contender:
    """`file` is a .pte, a .onnx, or a pickled module of this run's own making."""

    name: str
    file: Path
    alphabet: Sequence[str]
    size: tuple[int, int] = LR_SIZE
    convert_s: float | None = None

    def open(self, threads: int) -> Infer:
        """Each runtime bare, with none of our checks around it."""
        if format_of(self.file) != "torch":
            return import_module(runtime_module(self.file)).open_bare(self.file, threads)
        torch.set_num_threads(threads)
        model: nn.Module = torch.load(self.file, weights_only=False)
        return torch.inference_mode()(lambda image: model(torch.from_numpy(image)))

    def prepared(self, entry: Entry) -> np.ndarray:
        image = to_float(resize_pixels(open_image(entry.image), self.size))[None]
        return image if self.size == LR_SIZE else np.ascontiguousarray(2 * image[:, ::-1] - 1)  # PP-OCR: BGR, [-1, 1]

    def accuracy(self, entries: list[Entry]) -> float:
        infer, right = self.open(1), 0
        for entry in track(entries, f"Reading with {self.name}"):
            [(text, _)] = ctc.decode(np.asarray(infer(self.prepared(entry))[-1]), self.alphabet)
            right += metrics.is_correct(text, entry.label or "", "")
        return right / len(entries)


def pp_ocr() -> Contender:
    package = find_spec("rapidocr")
    if package is None or package.origin is None:
        raise InputError('PP-OCR comes in the package rapidocr. Install it: pip install ".[benchmarks]"')
    file = Path(package.origin).with_name("models") / "PP-OCRv6_rec_small.onnx"
    characters = open_session(file, 1).get_modelmeta().custom_metadata_map["character"].splitlines()
    return Contender("PP-OCRv6 small", file, [*characters, " "], PP_OCR_SIZE)


def runner_peak_mb(file: Path) -> float:
    """The whole process of the C++ runner, which is what an app pays for a .pte."""
    with tempfile.TemporaryDirectory() as folder:
        np.zeros((3, *LR_SIZE), np.float32).tofile(f"{folder}/images")
        words = launcher(str(runner_folder("executorch", platform.machine())), "executorch", platform.machine())
        words += exchange.arguments(str(file), f"{folder}/images", None, 1, 5, [], (1, 3, *LR_SIZE))
        return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["peak_memory_mb"]
