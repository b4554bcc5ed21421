"""A .mlpackage: on Apple's runtime under macOS, and elsewhere on our interpreter of its stored program."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edge.contract import Metadata, Outputs
from edge.data.images import to_picture
from edge.runtimes.artifact import check_content, run_each, suspecting_damage
from edge.runtimes.torch_threads import set_torch_threads
from edge.ui.terminal import libraries_silenced

with libraries_silenced():
    import coremltools

    from edge.runtimes.mil import Interpreter

ON_APPLE = sys.platform == "darwin"


def package_files(path: Path) -> tuple[Path, Path]:
    """The files of a package's specification and of its weights."""
    manifest = json.loads((path / "Manifest.json").read_bytes())
    model_file = path / "Data" / manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"]
    return model_file, model_file.parent / "weights/weight.bin"


def read_package(path: Path) -> tuple[Any, Path, bool]:
    """The package's specification, the folder of its weights, and whether a checksum vouches for them.

    Unlike coremltools' loader, this never writes.
    """
    with suspecting_damage(path):
        model_file, weights_file = package_files(path)
        specification = coremltools.proto.Model_pb2.Model.FromString(content := model_file.read_bytes())
    weights = weights_file.read_bytes() if weights_file.is_file() else b""
    is_intact = check_content(path, content, lambda: specification.WhichOneof("Type") is not None, weights)
    return specification, weights_file.parent, is_intact


def _metadata_in(specification: Any, path: Path) -> Metadata:
    return Metadata.read(dict(specification.description.metadata.userDefined), path)


def read_metadata(path: Path) -> Metadata:
    return _metadata_in(read_package(path)[0], path)


class Artifact:
    engine = "Apple's Core ML runtime" if ON_APPLE else "our Core ML interpreter, not Apple's runtime"

    def __init__(self, path: Path, threads: int | None) -> None:
        self.path = path
        specification, weights, is_intact = read_package(path)
        self.metadata = _metadata_in(specification, path)
        if ON_APPLE:
            self.model = coremltools.models.MLModel(str(path))
            return
        set_torch_threads(threads)
        with suspecting_damage(path, is_intact):
            self.interpreter = Interpreter(specification, weights)
        [image] = specification.description.input
        order = {image.type.imageType.RGB: [0, 1, 2], image.type.imageType.BGR: [2, 1, 0]}
        self.channels = order[image.type.imageType.colorSpace]

    def _predict(self, image: np.ndarray) -> list[np.ndarray]:
        outputs = self.model.predict({"image": to_picture(image[0])})
        return [outputs[name] for name in self.metadata.geometry.output_names]

    def _interpret(self, images: np.ndarray) -> list[np.ndarray]:
        # An image input holds 8-bit pixels; the program itself scales them.
        pixels = torch.from_numpy(images[:, self.channels]).clamp(0, 1).mul(255).round()
        outputs = torch.vmap(self.interpreter)({"image": pixels[:, None]})
        return [outputs[name][:, 0].numpy() for name in self.metadata.geometry.output_names]

    def run(self, images: np.ndarray) -> Outputs:
        infer, batch = (self._predict, 1) if ON_APPLE else (self._interpret, 16)
        return run_each(infer, images, self.metadata, self.path, batch)
