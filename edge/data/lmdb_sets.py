"""Word images in an LMDB, in TextZoom's layout or the single-image one of the recognition benchmarks."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from edge.data.labels import NO_TEXT
from edge.data.samples import Entry
from edge.errors import InputError


class Lmdb(Sequence[Entry]):
    def __init__(self, folder: Path) -> None:
        self.folder, self.environment = folder, _environment(folder.resolve())
        [count] = self._get("num-samples")
        if count is None or not count.isdigit():
            raise InputError(f"{folder} is an LMDB with no num-samples key, so not a set of word images.")
        self.length = int(count)
        if self.length > self.environment.stat()["entries"]:
            raise InputError(f"the LMDB {folder} has fewer images than its num-samples, {self.length}. Make it again.")

    def _get(self, *keys: str) -> list[bytes | None]:
        import lmdb

        try:
            with self.environment.begin() as transaction:
                return [transaction.get(key.encode()) for key in keys]
        except lmdb.Error as error:
            raise InputError(f"the LMDB {self.folder} is damaged ({error}). Copy it again.") from error

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        number = range(1, self.length + 1)[index]
        lr, single, hr, label = self._get(*(f"{key}-{number:09}" for key in ("image_lr", "image", "image_hr", "label")))
        text = None if label is None else unicodedata.normalize("NFC", label.decode(errors="replace"))
        if hr is None and text in NO_TEXT:  # for pairs, the papers' protocol scores every label
            text = None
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
        environment.close()
        raise InputError(f"the LMDB {folder} is truncated. Copy it again.")
    return environment
