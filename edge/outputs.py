"""What a command may write over: only an earlier output of the same kind. Imports nothing slow."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.errors import InputError
from edge.files import check_writable

DEFAULT_FOLDER = Path("artifacts")
FORMATS = {".pte": "executorch", ".onnx": "onnx", ".mlpackage": "coreml"}
ARTIFACT_SUFFIXES = {name: suffix for suffix, name in FORMATS.items()}
SIGNATURE = "estisr-edge"  # in the files that we write, where their format has room for it
# Release 0.1.0 did not sign its results. Each has all the keys of one of these sets.
UNSIGNED_RESULT_KEYS = [
    {"passed"},
    {"splits", "average"},
    {"results", "unreadable"},
    {"reference", "unreadable"},
    {"step", "history"},
]
# How our pages have begun since the first release.
PAGE_START = b"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>"""


@dataclass(frozen=True)
class Kind:
    description: str
    is_ours: Callable[[Path], bool]


@dataclass(frozen=True)
class Output:
    path: Path
    kind: Kind
    option: str  # that chose the path


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def result_keys(path: Path) -> set[str]:
    try:
        content = json.loads(path.read_bytes()) if _head(path).startswith(b"{") else {}
    except RecursionError, ValueError:
        return set()
    is_ours = content.get("generator") == SIGNATURE or any(content.keys() >= keys for keys in UNSIGNED_RESULT_KEYS)
    return set(content) if is_ours else set()


def _is_page(path: Path) -> bool:
    head = _head(path).replace(b"\r\n", b"\n")
    return head.startswith(PAGE_START) and b"color: #1c2127; max-width: 1180px" in head


def reference_path(artifact: Path) -> Path:
    return artifact.with_name(f"{artifact.name}.reference.npz")


def _program_bytes(artifact: Path) -> bytes:
    files = artifact.glob("Data/*/*.mlmodel") if artifact.is_dir() else [artifact]
    return b"".join(file.read_bytes() for file in files if file.is_file())


def bears_our_marks(program: bytes) -> bool:
    return b"pipeline_hash" in program or b"float_layers" in program or SIGNATURE.encode() in program[:64]


def _is_artifact(path: Path) -> bool:
    """Also one that is too damaged to tell, since its owner is told to convert it again: its reference shows that."""
    reference = reference_path(path)
    return bears_our_marks(_program_bytes(path)) or (reference.is_file() and REFERENCE.is_ours(reference))


def is_from_another_pipeline(artifact: Path, pipeline_hash: str) -> bool:
    content = _program_bytes(artifact)
    return bool(content) and pipeline_hash.encode() not in content


RESULT = Kind("a --json result", lambda path: bool(result_keys(path)))
PAGE = Kind("a report page", _is_page)
CURVES = Kind("a page of curves", _is_page)
CHECKPOINT = Kind(
    "a checkpoint", lambda path: re.match(rb"PK.*estisr-edge (checkpoint|guide)", _head(path), re.S) is not None
)
REFERENCE = Kind("a reference", lambda path: re.match(rb"PK.*estisr-edge reference", _head(path), re.S) is not None)
ARTIFACT = Kind("an artifact", _is_artifact)
RUNNER = Kind("a runner", lambda path: re.match(rb"PK.*estisr-edge runner", _head(path), re.S) is not None)
PICTURE = Kind("a picture", lambda path: b"Software\0" + SIGNATURE.encode() in _head(path))


def artifact_outputs(artifact: Path) -> list[Output]:
    return [Output(artifact, ARTIFACT, "--output"), Output(reference_path(artifact), REFERENCE, "--output")]


def file_identity(path: Path) -> object:
    """The same for all the names of one file."""
    return ((status := path.stat()).st_dev, status.st_ino) if path.exists() else path.resolve()


def check_outputs(outputs: Sequence[Output], inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input, another output, someone else's file, or in a place that cannot be written."""
    taken = {file_identity(path): "one of this run's inputs" for path in inputs}
    checked_folders = set()
    for output in outputs:
        path, remedy = output.path, f"Give {output.option} another name."
        if clash := taken.get(file_identity(path)):
            raise InputError(f"{output.option} would replace {path}, which is {clash}. {remedy}")
        taken[file_identity(path)] = f"also written by {output.option}"
        if path.exists() or path.parent not in checked_folders:
            check_writable(path)
            checked_folders.add(path.parent)
        is_empty = not path.exists() or not (any(path.iterdir()) if path.is_dir() else path.stat().st_size)
        if not is_empty and not ((path.is_file() or output.kind is ARTIFACT) and output.kind.is_ours(path)):
            raise InputError(
                f"{output.option} would replace {path}, which is not {output.kind.description} that estisr-edge wrote. "
                f"Give {output.option} another name, or delete that file."
            )
