"""What the artifact runtimes share: a file takes one image at a time, and a damaged one gets a plain message."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edge.contract import LR_SIZE, SR_SIZE, Metadata, Outputs
from edge.errors import InputError


class DamagedArtifact(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        reason = (str(cause).strip().splitlines() or [type(cause).__name__])[0][:200]
        super().__init__(f"{path} is truncated, damaged or not one of our artifacts ({reason}). Convert it again.")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"{path} needs the package {error.name}. Install estisr-edge with its dependencies."
        ) from error
    except Exception as error:  # each runtime has exception types of its own
        raise DamagedArtifact(path, error) from error


def run_each(
    infer: Callable[[np.ndarray], Sequence[Any]],
    images: np.ndarray,
    metadata: Metadata,
    path: Path,
    batch: int = 1,
    workers: int = 1,
) -> Outputs:
    if images.shape[1:] != (3, *LR_SIZE):
        raise InputError(f"{path} takes N x 3 x {LR_SIZE[0]} x {LR_SIZE[1]} images, not {images.shape}. Resize them.")
    # A copy in C order: ExecuTorch would read a channels-last buffer as if it were contiguous.
    images = np.array(images, np.float32, order="C")
    batches = [images[start : start + batch] for start in range(0, len(images), batch)]
    with blaming(path), ThreadPoolExecutor(workers) as pool:
        results = list((pool.map if workers > 1 else map)(infer, batches))
        sr, logits = (np.concatenate(parts).astype(np.float32, copy=False) for parts in zip(*results, strict=True))
        if sr.shape[1:] != (3, *SR_SIZE) or logits.shape[2] != len(metadata.alphabet) + 1:
            raise ValueError(f"outputs of {sr.shape} and {logits.shape} for {len(metadata.alphabet)} characters")
    return Outputs(sr, logits)
