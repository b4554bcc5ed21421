"""Label files: an image's name and its text a line, as data sets, people and spreadsheets write them."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from edge.data.images import SUFFIXES
from edge.errors import InputError

LABEL_SUFFIXES = (".csv", ".tsv", ".txt")
TEXT_COLUMNS = {"label", "labels", "text", "word", "words", "transcription", "gt", "truth", "ground_truth"}
_SUFFIX = "(?:" + "|".join(map(re.escape, SUFFIXES)) + ")"
_ROW = re.compile(rf'\s*(?P<quote>"?)(?P<name>[^\t]*?{_SUFFIX})(?P=quote)(?P<gap> *[\t,;|] *| +)(?P<text>.*)', re.I)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).")
    return unicodedata.normalize("NFC", text)


def is_label_file(path: Path) -> bool:
    """Tells a label file, in whatever encoding, from a README or a list of classes: it names images."""
    if path.suffix.lower() not in LABEL_SUFFIXES or path.name.startswith(".") or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4096).replace(b"\0", b"").replace(b"\r", b"\n")
    # A name is followed by a separator or ends a row, and prose such as "see 1.png, 2.png" has spaces before it.
    first_word, cell = rf"^[^\s,;|]*{_SUFFIX}[, ]+\S", rf'{_SUFFIX}"?([\t;|]|,\S|, "|,$)'
    last_cell = rf'(\t|[,;|](?! ))[^\t,;|\n]*{_SUFFIX}"?$'
    return re.search(f"{first_word}|{cell}|{last_cell}".encode(), head, re.IGNORECASE | re.MULTILINE) is not None


def read_labels(path: Path) -> dict[str, str]:
    """Image name -> text, in the file's order. Texts stay as typed: `NA`, `007` and `"` are themselves."""
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip(' \t,;"')]
    start = next((i for i, (_, line) in enumerate(lines) if re.search(_SUFFIX, line, re.I)), None)
    if start is None:
        raise InputError(f"{path} names no image. Each line needs a file name, a tab or comma, and the text.")
    table = _table_rows(path, lines[start - 1][1], lines[start:]) if start else None
    labels: dict[str, str] = {}
    for number, name, text in table or _plain_rows(path, lines[start:]):
        name = name.strip().replace("\\", "/")
        if labels.setdefault(name, text.strip()) != text.strip():
            raise InputError(f"{path}, line {number}: {name} already has the label {labels[name]!r}. Keep one.")
    return labels


def _table_rows(path: Path, header: str, lines: list[tuple[int, str]]) -> list[tuple[int, str, str]] | None:
    """The rows under a header that names the text's column among others, or first. None for any other header."""
    delimiter = max("\t,;|", key=header.count)
    names = [name.strip().lower() for name in next(csv.reader([header], delimiter=delimiter))]
    column = next((i for i, name in enumerate(names) if name in TEXT_COLUMNS), None)
    if column is None or (column == 1 and not any(names[2:])):
        return None
    rows = []
    for number, line in lines:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        images = [cell for i, cell in enumerate(cells) if i != column and cell.strip().lower().endswith(SUFFIXES)]
        if not images or len(cells) <= column or any(cells[len(names) :]):
            raise InputError(f"{path}, line {number}: it does not fit the header {header!r}. Quote the text.")
        rows.append((number, images[0], cells[column]))
    return rows


def _plain_rows(path: Path, lines: list[tuple[int, str]]) -> Iterator[tuple[int, str, str]]:
    rows = []
    for number, line in lines:
        if row := _ROW.fullmatch(line):
            rows.append((number, row))
        elif not line.startswith("#"):
            raise InputError(f"{path}, line {number}: expected an image's name, a tab or comma, and its text: {line!r}")
    delimiter = rows[0][1]["gap"].strip(" ") if rows else ""
    # A spreadsheet pads every row alike with empty columns; a comma that ends only some texts belongs to them.
    padding = min((len(row["text"]) - len(row["text"].rstrip(delimiter)) for _, row in rows), default=0)
    padding *= len(rows) > 1
    for number, row in rows:
        text = row["text"][: len(row["text"]) - padding].strip()
        if "\t" in text:
            raise InputError(f"{path}, line {number}: more than two columns. Add a header that calls one 'label'.")
        yield number, row["name"], _unquoted(text, row["gap"], bool(row["quote"]))


def _unquoted(text: str, gap: str, all_quoted: bool) -> str:
    if gap == ", " and len(text) > 1 and text[0] == text[-1] == '"':  # ICDAR's form
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])
    quoted = _QUOTED.fullmatch(text)
    # Between tabs, quotes are the text's own unless a spreadsheet had a reason to add them.
    if quoted and (gap.strip() or all_quoted or re.search('[",]', quoted[1])):
        return quoted[1].replace('""', '"')
    return text
