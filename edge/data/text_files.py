"""Text files that users write: the one place where their bytes become text, and dictionaries of characters."""

import os
import unicodedata
from pathlib import Path

from edge.errors import InputError

MAX_BYTES = 1 << 30


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a text file. Split it.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).")
    return text


def read_alphabet(given: str | os.PathLike[str]) -> str:
    """The characters themselves, or the name of a dictionary file that has one on each line."""
    if not os.path.isfile(given):  # noqa: PTH113 (Path.is_file raises on a long alphabet)
        if not isinstance(given, str) or given.lower().endswith((".txt", ".dict")):
            raise InputError(f"the dictionary {given} does not exist. Check the path.")
        return given
    lines = read_text(Path(given)).rstrip("\n").split("\n")
    characters = [line if len(line) == 1 else unicodedata.normalize("NFC", line.strip()) for line in lines]
    for number, (line, character) in enumerate(zip(lines, characters, strict=True), 1):
        if len(character) != 1:
            raise InputError(
                f"{given}, line {number}: a dictionary has one character a line, not {line[:20]!r}. "
                "Leave the blank class out, and write a space as a line that holds one space."
            )
    return "".join(characters)
