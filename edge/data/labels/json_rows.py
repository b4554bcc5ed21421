"""JSON and JSON Lines labels: docTR's names and texts, MMOCR's data list, and records such as Hugging Face's."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge.data.labels.rows import BoxList, Row, image_name, is_image_name, text_column
from edge.errors import InputError, some_of
from edge.ui.terminal import say

BOX_KEYS = {"bbox", "boxes", "points", "polygon", "polygons"}


def _parse(path: Path, content: str, first_line: int = 1) -> Any:
    def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in pairs:
            if values.setdefault(key, value) != value:
                raise InputError(f"{path}: {key} already has the label {values[key]!r}. Keep one.")
        return values

    try:  # numbers stay as typed, since 2.50 is not the text 2.5
        return json.loads(content, parse_int=str, parse_float=str, object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {first_line + error.lineno - 1}: it is not JSON ({error.msg}).") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a label file.") from error


def _text(path: Path, place: str, value: Any) -> str:
    if isinstance(value, dict) and value.keys() & BOX_KEYS:
        raise BoxList(path)
    if isinstance(value, dict) and (column := text_column(path, list(value))) is not None:
        value = list(value.values())[column]
    if not isinstance(value, str | None):
        raise InputError(f"{path}, {place}: the text has to be a string, not {json.dumps(value)[:40]}.")
    return value or ""


def _record_row(path: Path, place: str, record: Any) -> Row:
    if isinstance(record, list) and len(record) == 2:
        record = dict(zip(("file_name", "text"), record, strict=True))
    if not isinstance(record, dict):
        raise InputError(f'{path}, {place}: expected a record such as {{"file_name": "1.png", "text": "Exit"}}.')
    if isinstance(instances := record.get("instances"), list):  # MMOCR
        if len(instances) > 1:
            raise BoxList(path)
        record = record | {"instances": None, "text": instances[0] if instances else None}
    values, column = list(record.values()), text_column(path, list(record))
    name = image_name([value for i, value in enumerate(values) if i != column and isinstance(value, str)])
    if name is None:
        raise InputError(f"{path}, {place}: none of {', '.join(record)[:80]} names an image file.")
    if column is None and len(values) != 2:
        raise InputError(f"{path}, {place}: none of {', '.join(record)[:80]} is called 'text' or 'label'. Rename one.")
    text = values[column] if column is not None else next((value for value in values if value != name), name)
    return Row(place, name, _text(path, place, text))


def json_rows(path: Path, content: str) -> Iterator[Row]:
    lines = [(number, line) for number, line in enumerate(content.split("\n"), 1) if line.strip()]
    if path.suffix.lower() != ".json" or (len(lines) > 1 and all(line.startswith('{"') for _, line in lines)):
        yield from (_record_row(path, f"line {number}", _parse(path, line, number)) for number, line in lines)
        return
    document = _parse(path, content)
    if isinstance(document, dict) and any(map(is_image_name, document)):  # docTR
        if others := [key for key in document if not is_image_name(key)]:
            say(f"{path}: passed over, since they name no image: {some_of(others)}.")
        for name in filter(is_image_name, document):
            yield Row(f"at {name}", name, _text(path, f"at {name}", document[name]))
        return
    if isinstance(document, dict):  # the records lie under one key, such as MMOCR's data_list
        lists = [
            value for value in document.values() if isinstance(value, list) and value and not isinstance(value[0], str)
        ]
        if len(lists) > 1:
            raise InputError(f"{path} holds several lists ({', '.join(document)[:80]}). Give each a file of its own.")
        document = lists[0] if lists else [document]
    records = document if isinstance(document, list) else [document]
    yield from (_record_row(path, f"record {number}", record) for number, record in enumerate(records, 1))
