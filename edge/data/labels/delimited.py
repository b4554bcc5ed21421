"""Labels in columns: CSV and TSV with or without a header, ICDAR's lists, PaddleOCR's, and typed ones."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from edge.data.images import SUFFIXES
from edge.data.labels.rows import (
    IMAGE_COLUMNS,
    TEXT_COLUMNS,
    BoxList,
    Row,
    column_name,
    image_name,
    is_image_name,
    text_column,
)
from edge.errors import InputError, some_of
from edge.ui.terminal import say

DELIMITERS = "\t;,|"
MANY_COLUMNS = "more than two columns. Add a header that calls one 'label', or quote the texts that hold a {!r}."


class Line(NamedTuple):
    number: int
    content: str

    @property
    def place(self) -> str:
        return f"line {self.number}"

    @property
    def mentions_image(self) -> bool:
        lowered = self.content.lower()
        return any(suffix in lowered for suffix in SUFFIXES)


def _lines(content: str) -> list[Line]:
    """Those that are not empty. A quoted cell may go on over several, but never swallows another image's row."""
    lines: list[Line] = []
    for line in map(Line._make, enumerate(content.split("\n"), 1)):
        is_open = lines and lines[-1].content.count('"') % 2 and line.number - lines[-1].number < 20
        if is_open and line.content and not (line.mentions_image and lines[-1].mentions_image):
            lines[-1] = Line(lines[-1].number, f"{lines[-1].content}\n{line.content}")
        elif line.content.strip(' "' + DELIMITERS):
            lines.append(line)
    return lines


def _cells(line: str, delimiter: str) -> list[str]:
    """A quote is the text's own wherever the line is not valid CSV."""
    is_icdar = delimiter == "," and ', "' in line and "\\" in line.partition(', "')[2]
    escapes: dict[str, Any] = {"escapechar": "\\", "doublequote": False} if is_icdar else {}
    typed = line.split(delimiter)
    try:
        cells = next(csv.reader([line.rstrip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True, **escapes))
    except csv.Error:
        name, gap, text = line.partition(', "')
        return [name, text[:-1]] if delimiter == "," and gap and text.endswith('"') else typed
    # Between tabs, too, quotes are the text's own, unless a spreadsheet had a reason to add them.
    had_reason = any(mark in cell for cell in cells for mark in '",\t\n') or not any(map(is_image_name, typed))
    return cells if delimiter != "\t" or had_reason else typed


def _delimiter(line: str, candidates: str = DELIMITERS) -> str | None:
    """The first that sets an image's name apart."""
    return next((mark for mark in candidates if mark in line and any(map(is_image_name, _cells(line, mark)))), None)


def _paddle_rows(path: Path, line: Line) -> list[Row] | None:
    """PaddleOCR allows a JSON list of images for one text. PPOCRLabel writes a JSON list of boxes for one image."""
    names, tab, text = line.content.partition("\t")
    if text.startswith('[{"'):
        raise BoxList(path)
    try:
        listed = json.loads(names) if tab and names.startswith('["') else []
    except RecursionError, ValueError:
        return None
    return [Row(line.place, str(name), text) for name in listed] or None


def _spaced_row(line: Line) -> Row | None:
    words = line.content.strip().split(" ")
    end = next((index + 1 for index, word in enumerate(words) if is_image_name(word.strip('"'))), None)
    return None if end is None else Row(line.place, " ".join(words[:end]).strip('"'), " ".join(words[end:]))


def _rows_by_header(path: Path, headings: list[str], column: int, delimiter: str, lines: list[Line]) -> Iterator[Row]:
    for line in lines:
        cells = _cells(line.content, delimiter)
        name = image_name(cells[:column] + cells[column + 1 :])
        if name is None or len(cells) <= column or any(cells[len(headings) :]):
            raise InputError(
                f"{path}, {line.place}: {line.content[:60]!r} does not fit the header ({some_of(headings)}). "
                f"It needs an image's name, and quotes around a text that holds a {delimiter!r}."
            )
        yield Row(line.place, name, cells[column])


def _rows_of_two(path: Path, lines: list[Line]) -> list[Row]:
    """A name and a text. A few texts may hold the delimiter unquoted, but if most do, it is a third column."""
    rows: list[Row] = []
    split: list[tuple[int, Line, str, list[str]]] = []
    for line in lines:
        if listed := _paddle_rows(path, line):
            rows += listed
        elif delimiter := _delimiter(line.content):
            split.append((len(rows), line, delimiter, _cells(line.content, delimiter)))
            rows.append(Row(line.place, "", ""))
        elif row := _spaced_row(line):
            rows.append(row)
        else:
            raise InputError(
                f"{path}, {line.place}: expected an image's name, a tab or comma, and its text: {line.content[:60]!r}"
            )
    # A spreadsheet pads every row alike with empty columns; a comma that ends only some texts belongs to them.
    filled = {index for *_, cells in split for index, cell in enumerate(cells) if cell.strip()}
    is_padded = len({len(cells) for *_, cells in split}) == 1 and len(split) > 1
    overfull = []
    for index, line, delimiter, cells in split:
        cells = [cell for column, cell in enumerate(cells) if column in filled or not is_padded]
        name, *texts = cells if is_image_name(cells[0]) else cells[::-1]
        if len(texts) > 1:
            if delimiter == "\t" or not is_image_name(cells[0]):
                raise InputError(f"{path}, {line.place}: {MANY_COLUMNS.format(delimiter)}")
            overfull.append((line, delimiter))
            texts = [line.content.partition(delimiter)[2]]
        rows[index] = Row(line.place, name, "".join(texts))
    if 2 * len(overfull) >= len(rows) > 0:
        raise InputError(f"{path}, {overfull[0][0].place}: {MANY_COLUMNS.format(overfull[0][1])}")
    if overfull:
        places = some_of([line.place for line, _ in overfull])
        say(f"{path}: an unquoted {overfull[0][1]!r} is taken as part of the text, not as a third column ({places}).")
    return rows


def delimited_rows(path: Path, content: str) -> list[Row]:
    lines = [line for line in _lines(content) if line.mentions_image or not line.content.startswith("#")]
    start = next((index for index, line in enumerate(lines) if line.mentions_image), len(lines))
    above, below = lines[:start], lines[start:]
    if not below:
        return []
    delimiter = _delimiter(
        below[0].content, "".join(mark for mark in DELIMITERS if above and mark in above[-1].content)
    )
    headings = _cells(above[-1].content, delimiter) if delimiter else []
    is_header = any(column_name(heading) in TEXT_COLUMNS | IMAGE_COLUMNS for heading in headings)
    if titles := above[: len(above) - is_header]:
        say(f"{path}: passed over as headings, since they name no image: {some_of([line.place for line in titles])}.")
    column = text_column(path, headings)
    if delimiter and column is not None and (column == 0 or sum(map(bool, headings)) > 2 or not headings[0]):
        return list(_rows_by_header(path, headings, column, delimiter, below))
    rows = _rows_of_two(path, below)
    if is_header and column is None:
        say(f"{path}: no column is called 'label' or 'text', so the one beside the image's name is taken.")
    return rows
