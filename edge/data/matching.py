"""Find the image that each row of a label file means, and never a namesake in another folder."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from edge.errors import InputError

Parts = tuple[str, ...]
Shift = tuple[Parts, Parts]  # the folders to take off the front of a row's path, and those to put there
AS_WRITTEN: Shift = ((), ())


def _parts(path: str | Path) -> Parts:
    """Without case, and with accents composed, since macOS and Windows keep neither."""
    return PurePosixPath(unicodedata.normalize("NFC", Path(path).as_posix()).casefold()).parts


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as a name that is too long
        return False


def match_images(label_file: Path, names: Sequence[str], root: Path, images: Sequence[Path]) -> list[Path]:
    """A path for each name. One that has no image of its own stays as written, and is reported when it is read.

    Lists often leave a folder out (`1.jpg` for `images/1.jpg`) or start further up (`data/rec/1.jpg`). Such a shift
    is accepted only if the whole list shares it. `images` lie under `root`.
    """
    written = [root / name for name in names]
    exists = list(map(_is_file, written))
    if all(exists):
        return written
    by_ending: dict[Parts, list[tuple[Parts, Path]]] = defaultdict(list)
    for image in images:
        parts = _parts(image.relative_to(root))
        for cut in range(len(parts)):
            by_ending[parts[cut:]].append((parts[:cut], image))
    by_path = {ending: [image for added, image in found if not added] for ending, found in by_ending.items()}

    def candidates(name: str) -> dict[Shift, Path]:
        parts = _parts(name)
        found: dict[Shift, Path] = {((), added): image for added, image in by_ending.get(parts, [])}
        for cut in range(1, len(parts)):
            found |= {(parts[:cut], ()): image for image in by_path.get(parts[cut:], [])}
        return found

    options = [
        candidates(name) | ({AS_WRITTEN: path} if is_there else {})
        for name, path, is_there in zip(names, written, exists, strict=True)
    ]
    votes = Counter(shift for found in options for shift in found)
    if not votes:
        return written
    best = max(votes, key=lambda shift: (votes[shift], shift == AS_WRITTEN, -len(shift[0])))
    claims = Counter(image for found in options for image in set(found.values()))
    # Bare names may also be spread over several folders, provided that no name is in doubt.
    is_spread = best != AS_WRITTEN and all(len(found) <= 1 for found in options) and max(claims.values()) == 1
    for name, found in zip(names, options, strict=True):
        rivals = [image for shift, image in found.items() if shift != best and votes[shift] == votes[best]]
        if best != AS_WRITTEN and not best[0] and best in found and rivals:
            raise InputError(
                f"{label_file}: {name} could be {found[best]} or {rivals[0]}. Write its folder in the list."
            )
        if best != AS_WRITTEN and best in found and claims[found[best]] > 1:
            raise InputError(f"{label_file}: {name} and another row could both be {found[best]}. Correct their paths.")
    return [
        found.get(best) or found.get(AS_WRITTEN) or (next(iter(found.values()), path) if is_spread else path)
        for path, found in zip(written, options, strict=True)
    ]
