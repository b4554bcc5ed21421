"""Open a file of tensors without running its code, or say what it is instead."""

import argparse
import pickle
import re
import tarfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edge.checkpoints.pickle_streams import load_pickle_stream
from edge.errors import InputError
from edge.file_types import file_type

MAX_BYTES = 1 << 30
SUPPORTED = (
    "a checkpoint of ours, or the weights of a TSRN, TBSRN, SRResNet, SRCNN or standard CRNN, or of your --module"
)
# Plain data that trainers leave beside the weights, under NumPy 1's names too.
_scalar, _array = np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]
HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    np.ndarray,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
    *(_scalar, (_scalar, "numpy.core.multiarray.scalar"), _array, (_array, "numpy.core.multiarray._reconstruct")),
]


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def is_zip(path: Path) -> bool:
    """Torch has saved zip files since 1.6."""
    return _head(path).startswith(b"PK")


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged. Copy it again.")


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a checkpoint. Store the weights alone.")


def _not_a_checkpoint(path: Path, kind: str) -> InputError:
    return InputError(f"{path} is {kind}, not a PyTorch checkpoint. Give {SUPPORTED}, as torch.save wrote them.")


def _holds_code(path: Path, what: str) -> InputError:
    remedy = (
        "edge.save(model, path)"
        if what.startswith("edge.")
        else "torch.save(model.state_dict(), path). For a network of your own, then name its class with --module"
    )
    return InputError(
        f"{path} holds a pickled module or other code ({what}), which is never run here. Where it was made, store "
        f"the weights alone: {remedy}."
    )


def _check_zip(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise _too_large(path)
            # torch.load skips the checksums, and torch.save can be told to leave them at zero.
            if any(member.CRC for member in members) and archive.testzip():
                raise _damaged(path)
    except InputError:
        raise
    except Exception as error:  # a damaged directory can raise anything
        raise _damaged(path) from error
    names = {Path(member.filename).name for member in members}
    if names & {"archive_format", "serialized_exported_program.json"}:
        raise _holds_code(path, "a program from torch.export")
    if "constants.pkl" in names:
        raise _holds_code(path, "TorchScript")
    if "data.pkl" not in names:
        raise _not_a_checkpoint(path, "a NumPy archive" if any(n.endswith(".npy") for n in names) else "a zip archive")


def _read_safetensors(path: Path) -> dict[str, Any]:
    from safetensors import SafetensorError
    from safetensors.torch import load

    try:
        return load(path.read_bytes())
    except (KeyError, SafetensorError) as error:
        raise _damaged(path) from error


def _unpickle(path: Path) -> Any:
    try:
        with torch.serialization.safe_globals(HARMLESS), path.open("rb") as file:
            return torch.load(file, "cpu", weights_only=True) if is_zip(path) else load_pickle_stream(file)
    except Exception as error:  # a damaged pickle can raise anything
        if isinstance(error, pickle.UnpicklingError) and (code := re.search(r"GLOBAL (\S+)", str(error))):
            raise _holds_code(path, code[1]) from error
        if is_zip(path):  # its checksums are right
            raise InputError(
                f"{path} uses parts of pickle that torch's safe loader refuses. Where it was made, store the weights "
                "alone, with the default pickle_protocol: torch.save(model.state_dict(), path)."
            ) from error
        raise _damaged(path) from error


def read_torch_file(path: Path) -> dict[str, Any]:
    """The dictionary that torch.save or safetensors stored."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Name a checkpoint file.")
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(path)
    head = _head(path)
    if head[4:10] == b'\0\0\0\0{"':  # the length of a JSON header, and its start
        return _read_safetensors(path)
    if head[257:262] == tarfile.POSIX_MAGIC[:5]:
        raise InputError(
            f"{path} is a tar file. Unpack it, or if it is in torch's oldest format, which cannot be opened safely, "
            "load and save it again where you trust it."
        )
    if is_zip(path):
        _check_zip(path)
    elif not head:
        raise InputError(f"{path} is empty, so it was truncated. Copy it again.")
    elif (kind := file_type(head)) != "a PyTorch checkpoint":
        raise _not_a_checkpoint(path, kind or "of a kind that we do not know")
    if not isinstance(content := _unpickle(path), dict):
        raise InputError(f"{path} holds a {type(content).__name__}, not a checkpoint. Give {SUPPORTED}.")
    return content
