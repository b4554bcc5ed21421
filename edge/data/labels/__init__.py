"""Label files: which image shows which text, as data sets, tools, people and spreadsheets write that down."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from edge.data.images import SUFFIXES
from edge.data.labels.delimited import delimited_rows
from edge.data.labels.json_rows import json_rows
from edge.data.labels.rows import BoxList, Row
from edge.data.text_files import read_text
from edge.errors import InputError, some_of
from edge.outputs import RESULT
from edge.ui.terminal import say

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
LABEL_SUFFIXES = (".csv", ".tsv", ".txt", *JSON_SUFFIXES)
MAX_LABEL_LENGTH = 1000
NO_TEXT = ("", "###")  # ICDAR marks what nobody can read with the second


def names_images(path: Path) -> bool:
    """Tells a label file, in whatever encoding, from a README or a list of classes. It only glances at the start."""
    if path.suffix.lower() not in LABEL_SUFFIXES or path.name.startswith(".") or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(1 << 16).replace(b"\0", b"").replace(b"\r", b"\n")
    suffix = "(?:" + "|".join(map(re.escape, SUFFIXES)) + ")"
    # Prose such as "see 1.png, 2.png" has a space both before a name and after its comma.
    signs = [
        rf"^[^\s,;|]{{0,999}}{suffix}[, ]+\S",  # the first word of a row
        rf'{suffix}"?\]? *([\t;|]|,\S|, "|,$)',  # a cell
        rf'(\t|[,;|](?! ))[^\t,;|\n]{{0,999}}{suffix}"?$',  # the last cell
        rf'{suffix}"\s*[:,}}]',  # a JSON string
    ]
    return re.search("|".join(signs).encode(), head, re.IGNORECASE | re.MULTILINE) is not None


def find_label_file(folder: Path) -> Path | None:
    """The one label file that lies directly in a folder."""
    files = [
        path
        for path in sorted(folder.iterdir())
        if names_images(path) and path.name != "fileState.txt" and not RESULT.is_ours(path)  # PPOCRLabel's, and ours
    ]
    if len(files) > 1:  # PPOCRLabel keeps the photographs' boxes beside the crops' labels
        files = [path for path in files if not BoxList.is_in(path)] or files
    tables = [path for path in files if path.suffix.lower() not in JSON_SUFFIXES]
    if len(tables) == 1 and len(files) > 1:
        others = [path.name for path in files if path != tables[0]]
        say(f"The labels are taken from {tables[0]}, not from {some_of(others)}.")
        return tables[0]
    if len(files) > 1:
        raise InputError(
            f"{folder} has several label files ({some_of([path.name for path in files])}). Give one as DATA."
        )
    return files[0] if files else None


def _mjsynth_word(row: Row) -> str | None:
    """MJSynth lists `12_Word_345.jpg 345`: the number is a line of its lexicon, and the word is in the name."""
    parts = Path(row.name).stem.split("_")
    return (
        parts[1] if len(parts) == 3 and parts[0].isdecimal() and parts[2] == row.text and row.text.isdecimal() else None
    )


def read_labels(path: Path) -> dict[str, str | None]:
    """Image name -> text, in the file's order. Texts stay as typed: `NA`, `007` and `"` are themselves.

    None stands for a row that gives no text.
    """
    content = unicodedata.normalize("NFC", read_text(path))
    is_json = path.suffix.lower() in JSON_SUFFIXES or content.lstrip().startswith('{"')
    rows = list((json_rows if is_json else delimited_rows)(path, content))
    if not rows:
        raise InputError(f"{path} names no image. Each line needs a file name, a tab or comma, and the text.")
    words = [_mjsynth_word(row) for row in rows]
    if all(words) and any(word and word.isalpha() for word in words):
        say(f"{path} is an MJSynth list, so each label is the word in its image's name.")
        rows = [replace(row, text=word or "") for row, word in zip(rows, words, strict=True)]
    labels: dict[str, str | None] = {}
    for row in rows:
        name = unicodedata.normalize("NFC", row.name.strip().replace("\\", "/"))
        text = unicodedata.normalize("NFC", row.text.strip()).replace("\N{NO-BREAK SPACE}", " ")
        if len(text) > MAX_LABEL_LENGTH or re.search(r"[\x00-\x1f]", text):
            raise InputError(
                f"{path}, {row.place}: a label is one line of at most {MAX_LABEL_LENGTH:,} characters, and "
                f"{text[:30]!r}... is not. Look for a control character or an unclosed quote."
            )
        label = None if text in NO_TEXT else text
        if labels.setdefault(name, label) != label:
            raise InputError(f"{path}, {row.place}: {name} already has the label {labels[name] or ''!r}. Keep one.")
    if textless := [name for name, label in labels.items() if label is None]:
        say(f"{path}: {len(textless)} of the labels are empty or ###, and are not scored ({some_of(textless)}).")
    return labels
