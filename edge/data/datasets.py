"""DATA: an LMDB, a folder of images or of lr/ and hr/ folders, a label file, or a folder of those. It streams."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from edge.data.images import images_in, subfolders
from edge.data.labels import LABEL_SUFFIXES, find_label_file, read_labels
from edge.data.lmdb_sets import Lmdb
from edge.data.matching import match_images
from edge.data.samples import Entry
from edge.errors import InputError, some_of
from edge.ui.terminal import say

Splits = dict[str, Sequence[Entry]]


def open_data(path: str | Path) -> Splits:
    """The splits of DATA, by name."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. DATA is an LMDB, a folder of images or a label file.")
    if path.name == "data.mdb":
        splits: Splits = {path.parent.resolve().name: Lmdb(path.parent)}
    elif path.is_dir():
        splits = _folder_splits(path)
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".zip", ".png", ".jpg", ".jpeg"):
        raise InputError(
            f"{path} is not DATA. Give a folder of images, an LMDB, or labels as {', '.join(LABEL_SUFFIXES)}."
        )
    else:
        images = images_in(path.parent)
        splits = {path.parent.resolve().name: (listed := _labelled_entries(path, path.parent, images))}
        _mention_unlisted(path.parent, _unlisted(images, listed))
    for name, entries in splits.items():
        if not entries:
            raise InputError(f"{path} holds no images in {name}. Name a folder that does.")
    if not splits:
        raise InputError(f"{path} holds no images. Name a folder that does.")
    return splits


def _pair_folders(folder: Path) -> tuple[Path, Path] | None:
    children = {child.name.lower(): child for child in subfolders(folder)}
    return (children["lr"], children["hr"]) if {"lr", "hr"} <= children.keys() else None


def _find_sets(folder: Path, is_claimed: bool = False) -> Iterator[tuple[Path, Path | None]]:
    """Each folder that is a set of its own, with its data.mdb, its label file, or None for unlabelled pairs."""
    if (folder / "data.mdb").is_file():
        yield folder, folder / "data.mdb"
    if not is_claimed and ((label_file := find_label_file(folder)) or _pair_folders(folder)):
        is_claimed = True  # its rows may name images anywhere below it
        yield folder, label_file
    for child in subfolders(folder):
        yield from _find_sets(child, is_claimed)


def _unlisted(images: list[Path], entries: Iterable[Entry]) -> list[Path]:
    listed = {file for entry in entries for file in (entry.image, entry.hr)}
    return [image for image in images if image not in listed]


def _mention_unlisted(folder: Path, images: list[Path]) -> None:
    if images:
        say(
            f"{len(images)} of the images in {folder} have no row in a label file, and are not used: {some_of(images)}."
        )


def _folder_splits(top: Path) -> Splits:
    images, splits, listed = images_in(top), Splits(), list[Entry]()
    for folder, index in _find_sets(top):
        name = top.resolve().name if folder == top else folder.relative_to(top).as_posix()
        if index and index.name == "data.mdb":
            splits[name] = Lmdb(folder)
            continue
        name += " (images)" * (name in splits)
        # A folder that holds only annotations lists the images that lie beside it.
        own = images if folder == top else images_in(folder, quiet=True)
        root, candidates = (folder, own) if own else (top, images)
        splits[name] = _labelled_entries(index, root, candidates) if index else _entries(folder, None)
        listed += splits[name]
    if listed:
        _mention_unlisted(top, _unlisted(images, listed))
    elif images:
        name = top.resolve().name
        splits[f"{name} (images)" if name in splits else name] = [Entry(str(image), image) for image in images]
    return splits


def _labelled_entries(label_file: Path, root: Path, images: list[Path]) -> list[Entry]:
    labels = read_labels(label_file)
    if pair := _pair_folders(root):
        images = [image for image in images if image.is_relative_to(pair[0])]
    paths = match_images(label_file, list(labels), root, images)
    return _entries(root, list(zip(paths, labels.values(), strict=True)))


def _entries(folder: Path, labelled: list[tuple[Path, str | None]] | None) -> list[Entry]:
    """With their HR twins, where the folder holds lr/ and hr/. Without `labelled`, all the images in lr/."""
    if not (pair := _pair_folders(folder)):
        return [Entry(str(image), image, None, label) for image, label in labelled or []]
    lr, hr = pair

    def stem(image: Path, side: Path) -> Path:
        return image.relative_to(side).with_suffix("") if image.is_relative_to(side) else Path(image.stem)

    twins = {stem(image, hr): image for image in images_in(hr, quiet=True)}
    entries = []
    for image, label in labelled or [(image, None) for image in images_in(lr, quiet=True)]:
        if image.exists() and stem(image, lr) not in twins:
            raise InputError(f"{image} has no twin in {hr}. Give each pair one name.")
        entries.append(Entry(str(image), image, twins.get(stem(image, lr)), label))
    return entries
