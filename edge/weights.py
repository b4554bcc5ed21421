"""Open a torch file without running its code, and put its weights into a network or say why they do not fit."""

import argparse
import pickle
import re
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edge.errors import InputError

MAX_BYTES = 1 << 30
WRAPPERS = re.compile(r"(?:^|(?<=\.))(?:module\.|_orig_mod\.)+")  # DataParallel's and torch.compile's
# Plain data that trainers leave beside the weights, under NumPy 1's names too.
_scalar, _array = np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]
HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    np.ndarray,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
    *(_scalar, (_scalar, "numpy.core.multiarray.scalar"), _array, (_array, "numpy.core.multiarray._reconstruct")),
]


def read_torch_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Name a checkpoint file.")
    try:
        _check_container(path)
        with torch.serialization.safe_globals(HARMLESS), path.open("rb") as file:
            content = torch.load(file, map_location="cpu", weights_only=True)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged pickle can raise anything
        code = re.search(r"GLOBAL (\S+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        if code or "TorchScript" in str(error):
            raise InputError(
                f"{path} holds a pickled module or other code ({code[1] if code else 'TorchScript'}), which is never "
                "run here. Where it was made, store the weights alone: torch.save(model.state_dict(), path)."
            ) from error
        raise InputError(f"{path} is truncated, damaged or not a PyTorch checkpoint. Copy it again.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__}, not a checkpoint. Name a checkpoint file.")
    return content


def _check_container(path: Path) -> None:
    too_large = InputError(
        f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a checkpoint. Store the weights alone."
    )
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    with path.open("rb") as file:
        head = file.read(512)
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the weights. Fetch them with `git lfs pull`.")
    if head[257:262] == tarfile.POSIX_MAGIC[:5]:
        raise InputError(
            f"{path} is a tar file. Unpack it, or if it is in torch's oldest format, which cannot be opened safely, "
            "load and save it again where you trust it."
        )
    if head.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise too_large
            # torch.load skips the checksums, and torch.save can be told to leave them at zero.
            if any(member.CRC for member in archive.infolist()) and archive.testzip():
                raise zipfile.BadZipFile


def is_zip(path: Path) -> bool:
    """Torch has saved zip files since 1.6."""
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def state_dict_in(content: Mapping[str, Any]) -> dict[str, Tensor]:
    """The weights, out of a trainer's envelope and without wrappers' prefixes."""
    for key in ("state_dict_G", "state_dict", "model_state_dict", "model"):
        if isinstance(content.get(key), Mapping):
            return state_dict_in(content[key])
    weights = {WRAPPERS.sub("", str(name)): value for name, value in content.items() if isinstance(value, Tensor)}
    # A Lightning module holds the network as an attribute, such as `model`.
    owners = {name.partition(".")[0] for name in weights}
    if len(owners) == 1 and all("." in name for name in weights):
        return state_dict_in({name.partition(".")[2]: value for name, value in weights.items()})
    return weights


def fill(
    network: nn.Module,
    weights: Mapping[str, Tensor],
    path: Path,
    names: Mapping[str, str] | None = None,
    dead: Sequence[str] = (),
) -> None:
    """Load every weight of `network`, and refuse a file that has more.

    `names` maps the network's names to the file's, where they differ. `dead` holds patterns for the file's weights
    that inference is known not to use.
    """
    state = network.state_dict()
    for name, current in state.items():
        if name.endswith("num_batches_tracked"):  # older files lack it, and inference never reads it
            continue
        stored = (names or {}).get(name, name)
        value = weights.get(stored)
        if not isinstance(value, Tensor):
            raise InputError(f"{path} lacks the weight {stored}. Save the whole network again.")
        if value.shape != current.shape:
            raise InputError(f"{path}: {stored} has the shape {list(value.shape)}, not {list(current.shape)}.")
        if not value.float().isfinite().all():
            raise InputError(f"{path}: {stored} holds NaN or infinity. Use a checkpoint from before training diverged.")
        state[name] = value
    used = {(names or {}).get(name, name) for name in state}
    for name in weights:
        if name not in used and not any(re.fullmatch(pattern, name) for pattern in (r".*num_batches_tracked", *dead)):
            raise InputError(f"{path} has the weight {name}, which the standard network lacks: it is a variant.")
    network.load_state_dict(state)
