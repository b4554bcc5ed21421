"""DATA: an LMDB, a folder of LMDBs, a folder of images or of lr/ and hr/ folders, or a label file. It streams."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np

from edge.contract import LR_SIZE, SR_SIZE
from edge.data.images import fit, images_in, open_image, to_float
from edge.data.labels import is_label_file, read_labels
from edge.errors import InputError
from edge.terminal import say


@dataclass(frozen=True, slots=True)
class Entry:
    """A sample before decoding. `hr` is the sharp twin of `image`, in a paired set."""

    name: str
    image: Path | bytes
    hr: Path | bytes | None = None
    label: str | None = None


@dataclass(frozen=True)
class Sample:
    name: str
    image: np.ndarray  # uint8, 3 x 16 x 64
    hr: np.ndarray | None  # uint8, 3 x 32 x 128
    label: str | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.image.tobytes()).hexdigest()[:12]


def stacked(samples: Iterable[Sample]) -> np.ndarray:
    """The samples' images as a model takes them."""
    return to_float(np.stack([sample.image for sample in samples]))


class Lmdb(Sequence[Entry]):
    """TextZoom's layout, or the single-image one of the recognition benchmarks."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.environment = folder, _environment(folder.resolve())
        count = self._get("num-samples")
        if count is None or not count.isdigit():
            raise InputError(f"{folder} is an LMDB with no num-samples key, so not a set of word images.")
        self.length = int(count)

    def _get(self, key: str) -> bytes | None:
        with self.environment.begin() as transaction:
            return transaction.get(key.encode())

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        number = range(1, self.length + 1)[index]
        lr, single, hr, label = (self._get(f"{key}-{number:09}") for key in ("image_lr", "image", "image_hr", "label"))
        text = None if label is None else label.decode(errors="replace")
        return Entry(f"{self.folder}#{number}", lr or single or b"", hr, text)


@cache  # a process may open an LMDB only once
def _environment(folder: Path) -> Any:
    import lmdb

    try:
        environment = lmdb.open(str(folder), readonly=True, lock=False, readahead=False)
    except lmdb.Error as error:
        raise InputError(f"cannot open the LMDB {folder}: {error}. Copy it again.") from error
    # Reading past the end of a cut file would kill the process.
    if (folder / "data.mdb").stat().st_size < (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]:
        raise InputError(f"the LMDB {folder} is truncated. Copy it again.")
    return environment


def open_data(path: str | Path) -> dict[str, Sequence[Entry]]:
    """The splits of DATA, by name."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. DATA is an LMDB, a folder of images or a label file.")
    folder = path if path.is_dir() else path.parent
    splits: dict[str, Sequence[Entry]]
    if path.name == "data.mdb" or (path / "data.mdb").is_file():
        splits = {folder.resolve().name: Lmdb(folder)}
    elif path.is_dir() and (stores := sorted(path.rglob("data.mdb"))):
        splits = {store.parent.relative_to(path).as_posix(): Lmdb(store.parent) for store in stores}
    else:
        splits = {folder.resolve().name: _folder_entries(folder, _label_file(folder) if path.is_dir() else path)}
    for name, entries in splits.items():
        if not entries:
            raise InputError(
                f"{path} holds no images{f' in {name}' if len(splits) > 1 else ''}. Name a folder that does."
            )
    return splits


def _label_file(folder: Path) -> Path | None:
    files = sorted(filter(is_label_file, folder.iterdir()))
    if len(files) > 1:
        raise InputError(f"{folder} has several label files ({', '.join(f.name for f in files)}). Give one as DATA.")
    return files[0] if files else None


def _folder_entries(folder: Path, label_file: Path | None) -> list[Entry]:
    children = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    paired = "lr" in children and "hr" in children
    root = children["lr"] if paired else folder
    twins = {_stem(path, children["hr"]): path for path in images_in(children["hr"])} if paired else {}

    def entry(image: Path, label: str | None) -> Entry:
        if paired and image.exists() and _stem(image, root) not in twins:
            raise InputError(f"{image} has no twin in {children['hr']}. Give each pair one name.")
        return Entry(str(image), image, twins.get(_stem(image, root)) if paired else None, label)

    images = images_in(root)
    if label_file is None:
        return [entry(image, None) for image in images]
    by_name: dict[str, Path | None] = {}
    for image in images:
        by_name[image.name.lower()] = None if image.name.lower() in by_name else image

    def locate(name: str) -> Path:
        """Lists often give paths from another folder, or in another case: a name that is unique here is enough."""
        return root / name if (root / name).is_file() else by_name.get(Path(name).name.lower()) or root / name

    return [entry(locate(name), label) for name, label in read_labels(label_file).items()]


def _stem(image: Path, root: Path) -> Path:
    return image.relative_to(root).with_suffix("") if image.is_relative_to(root) else Path(image.stem)


def decode(entries: Iterable[Entry], unreadable: list[str]) -> Iterator[Sample]:
    """The entries that can be read. Each other one is reported by name and added to `unreadable`."""
    for entry in entries:
        try:
            image = fit(open_image(entry.image, entry.name), LR_SIZE)
            hr = None if entry.hr is None else fit(open_image(entry.hr, f"the HR twin of {entry.name}"), SR_SIZE)
        except InputError as error:
            say(f"error: {error}")
            unreadable.append(entry.name)
        else:
            yield Sample(entry.name, image, hr, entry.label)


def in_batches(samples: Iterable[Sample], size: int = 64) -> Iterator[list[Sample]]:
    remaining = iter(samples)
    while batch := list(islice(remaining, size)):
        yield batch


def spread(splits: dict[str, Sequence[Entry]], limit: int | None) -> Iterator[Entry]:
    """At most `limit` entries, evenly spaced over all the splits."""
    starts = [0, *accumulate(map(len, splits.values()))]
    count, parts = min(limit or starts[-1], starts[-1]), list(splits.values())
    for place in (i * starts[-1] // count for i in range(count)):
        part = bisect_right(starts, place) - 1
        yield parts[part][place - starts[part]]
