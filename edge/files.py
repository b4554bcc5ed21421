"""Outputs that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.errors import InputError


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a draft path with the same name as `path`, and move it into place if the block succeeds.

    An unwritable place is refused on entry, so enter before the long work. The draft may be a Core ML package.
    """
    path = Path(path)
    if path.is_dir() and not (path / "Manifest.json").is_file():
        raise InputError(f"cannot write {path}: it is a folder. Name a file.")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"cannot write {path}: it is not a regular file. Name a file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose a writable place.") from error
    with scratch as folder:
        draft = Path(folder, path.name)
        yield draft
        if draft.is_dir() and path.exists():  # a folder cannot be renamed over another
            path.rename(Path(folder, f"old-{path.name}"))
        draft.replace(path)


def size_bytes(path: Path) -> int:
    """The size of a file, or of all the files in a package."""
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
