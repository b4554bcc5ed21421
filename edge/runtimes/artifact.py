"""What the artifact runtimes share: telling our files from damaged and foreign ones, and running image by image."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge.contract import Metadata, Outputs
from edge.errors import DamagedArtifact, ForeignModel, InputError
from edge.file_types import file_type
from edge.outputs import bears_our_marks
from edge.runtimes.checksum import matches_checksum, stored_checksum


class DeclaredInput(NamedTuple):
    """What any model's file says of one of its inputs."""

    is_float32: bool
    shape: list[int | None]  # None is a size that is left open


def check_content(path: Path, content: bytes, is_well_formed: Callable[[], bool], weights: bytes = b"") -> bool:
    """Refuse a file that is foreign or damaged. Returns whether a checksum vouches for it."""
    if not bears_our_marks(content):
        if content and is_well_formed():
            raise ForeignModel(path)
        if content and (kind := file_type(content)) and path.suffix not in kind and not path.is_dir():
            raise InputError(f"{path} is {kind}. Name an artifact that `python -m converters` wrote.")
        raise DamagedArtifact(path, f"it is not a whole {path.suffix} file")
    if (
        (kind := file_type(content))
        and kind.endswith((".pte", ".onnx"))
        and not kind.endswith(path.suffix.lower())
        and path.is_file()
    ):
        raise InputError(f"{path} is {kind}. Rename it.")
    has_checksum = b"checksum" in content or stored_checksum(content) is not None
    if (has_checksum or path.suffix == ".pte") and not matches_checksum(content, weights):
        raise DamagedArtifact(path, "its checksum is wrong")
    return has_checksum  # release 0.1.0 gave one only to a .pte


@contextmanager
def suspecting_damage(path: Path, is_intact: bool = False) -> Iterator[None]:
    """Put around a library's loading call, which raises types of its own. An intact file is never blamed."""
    try:
        yield
    except Exception as error:
        if is_intact or isinstance(error, InputError | PermissionError):
            raise
        raise DamagedArtifact(path, error) from error


def run_each(
    infer: Callable[[np.ndarray], Sequence[Any]],
    images: np.ndarray,
    metadata: Metadata,
    path: Path,
    batch: int = 1,
    workers: int = 1,
) -> Outputs:
    (height, width), sr_size = metadata.geometry.input_size, metadata.geometry.sr_size
    if images.shape[1:] != (3, height, width):
        raise InputError(f"{path} takes N x 3 x {height} x {width} images, not {images.shape}. Resize them.")
    # A copy in C order: ExecuTorch would read a channels-last buffer as if it were contiguous.
    images = np.array(images, np.float32, order="C")
    batches = [images[start : start + batch] for start in range(0, len(images), batch)]
    with ThreadPoolExecutor(workers) as pool:
        results = list((pool.map if workers > 1 else map)(infer, batches))
    sr, logits = Outputs.of(
        *(np.concatenate(parts).astype(np.float32, copy=False) for parts in zip(*results, strict=True))
    )
    if sr.shape[1:] != (3, *sr_size) or logits.shape[2] != len(metadata.alphabet) + 1:
        raise DamagedArtifact(path, f"outputs of {sr.shape} and {logits.shape} for {len(metadata.alphabet)} characters")
    return Outputs(sr, logits)
