"""A .mlpackage: on Apple's runtime under macOS, and elsewhere on our interpreter of its stored program."""

import json
import sys
from pathlib import Path
from typing import Any

import coremltools
import numpy as np
import torch

from edge.contract import Metadata, Outputs
from edge.data.images import to_picture
from edge.runtimes.artifact import run_each
from edge.runtimes.checksum import matches_checksum
from edge.runtimes.mil import Interpreter

ON_APPLE = sys.platform == "darwin"


def package_files(path: Path) -> tuple[Path, Path]:
    """The files of a package's specification and of its weights."""
    manifest = json.loads((path / "Manifest.json").read_bytes())
    model_file = path / "Data" / manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"]
    return model_file, model_file.parent / "weights/weight.bin"


def read_package(path: Path) -> tuple[Any, Path]:
    """The package's specification, and the folder of its weights. Unlike coremltools' loader, this never writes."""
    model_file, weights_file = package_files(path)
    specification = coremltools.proto.Model_pb2.Model.FromString(content := model_file.read_bytes())
    has_checksum = "checksum" in specification.description.metadata.userDefined  # release 0.1.0 wrote none
    if has_checksum and not matches_checksum(content, weights_file.read_bytes()):
        raise ValueError("its checksum is wrong")
    return specification, weights_file.parent


class Artifact:
    engine = "Apple's Core ML runtime" if ON_APPLE else "our Core ML interpreter, not Apple's runtime"

    def __init__(self, path: Path, threads: int | None) -> None:
        self.path = path
        specification, weights = read_package(path)
        self.metadata = Metadata.read(dict(specification.description.metadata.userDefined), path)
        if ON_APPLE:
            self.model = coremltools.models.MLModel(str(path))
            return
        if threads:
            torch.set_num_threads(threads)
        self.interpreter = Interpreter(specification, weights)
        [image] = specification.description.input
        order = {image.type.imageType.RGB: [0, 1, 2], image.type.imageType.BGR: [2, 1, 0]}
        self.channels = order[image.type.imageType.colorSpace]

    def _predict(self, image: np.ndarray) -> list[np.ndarray]:
        outputs = self.model.predict({"image": to_picture(image[0])})
        return [outputs["sr"], outputs["logits"]]

    def _interpret(self, images: np.ndarray) -> list[np.ndarray]:
        # An image input holds 8-bit pixels; the program itself scales them.
        pixels = torch.from_numpy(images[:, self.channels]).clamp(0, 1).mul(255).round()
        outputs = torch.vmap(self.interpreter)({"image": pixels[:, None]})
        return [outputs[name][:, 0].numpy() for name in ("sr", "logits")]

    def run(self, images: np.ndarray) -> Outputs:
        infer, batch = (self._predict, 1) if ON_APPLE else (self._interpret, 16)
        return run_each(infer, images, self.metadata, self.path, batch)
