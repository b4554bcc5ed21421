"""Outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse a place where no file can be written, without leaving anything there."""
    if path.is_dir() and path.suffix != ".mlpackage":
        raise InputError(f"cannot write {path}: it is a folder. Name a file.")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"cannot write {path}: it is not a regular file. Name a file.")
    try:
        with tempfile.TemporaryFile(dir=next(folder for folder in path.resolve().parents if folder.exists())):
            pass
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose a writable place.") from error


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A temporary folder from which a draft can be renamed to `path`."""
    check_writable(path)
    (folder := path.resolve().parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
        yield Path(scratch)


def move_into_place(draft: Path, path: Path) -> None:
    """`draft` lies in a scratch folder, and may be a Core ML package. A link at `path` is written through."""
    path = path.resolve()
    if draft.is_dir() and path.exists():  # a folder cannot be renamed over another
        path.rename(draft.with_name(f"old-{draft.name}"))
    draft.replace(path)


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a draft path with the same name as `path`, and move it into place if the block succeeds."""
    path = Path(path)
    with scratch_beside(path) as scratch:
        yield scratch / path.name
        move_into_place(scratch / path.name, path)


def size_bytes(path: Path) -> int:
    """The size of a file, or of all the files in a package."""
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def cached_folder(name: str, make: Callable[[Path], Path]) -> Path:
    """What is built or fetched once. `make` gets a scratch folder, and returns the folder in it to keep."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "estisr-edge", name)
    if not folder.is_dir():
        with scratch_beside(folder) as scratch:
            made = make(scratch)
            if not folder.is_dir():  # another process may have finished first
                made.rename(folder)
    return folder
