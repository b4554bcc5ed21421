"""Label files, as tools and people write them."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge import metrics
from edge.data.labels import names_images, read_labels
from edge.data.text_files import read_alphabet
from tests.helpers import FIXTURES, RELEASED, assert_refused

TEXTS = ["NA", "007", '"', "a,b", 'say "hi"', "1,000", "é中"]


def sheet(rows, *dialect, **options):
    csv.writer(buffer := io.StringIO(), *dialect, **options).writerows(rows)
    return buffer.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


LABEL_FILES = {
    "tab.txt": lambda rows: "".join(f"{name}\t{text}\n" for name, text in rows),
    "typed commas.txt": lambda rows: "".join(f"{name},{text}\n" for name, text in rows),
    "ICDAR.txt": lambda rows: "".join('{}, "{}"\r\n'.format(name, text.replace('"', '\\"')) for name, text in rows),
    "Excel.txt": lambda rows: "\ufeff" + sheet([("File", "Label"), *rows, ("", "")]),
    "old Mac.txt": lambda rows: sheet([("file", "label"), *rows], lineterminator="\r"),
    "Excel tabs.txt": lambda rows: sheet(rows, "excel-tab"),
    "semicolons.txt": lambda rows: sheet(rows, delimiter=";"),
    "all quoted.txt": lambda rows: sheet(rows, quoting=csv.QUOTE_ALL),
    "padded.txt": lambda rows: sheet([(*row, "", "") for row in rows]),
    "text first.csv": lambda rows: sheet([("text", "image"), *(row[::-1] for row in rows)]),
    "table.txt": lambda rows: sheet(
        [("", "text", "image", "note"), *((i, t, n, "x") for i, (n, t) in enumerate(rows))]
    ),
    "title and notes.csv": lambda rows: sheet(
        [["My crops"], [], ("File name", "Ground truth", "Note"), *((*row, "two\nlines, even") for row in rows)]
    ),
    "Paddle lists.txt": lambda rows: "".join(f"{json.dumps([name])}\t{text}\n" for name, text in rows),
    "docTR.json": lambda rows: json.dumps(dict(rows), indent=2),
    "pairs.json": json.dumps,
    "records.json": lambda rows: json.dumps([{"id": 1, "label": text, "image": name} for name, text in rows]),
    "MMOCR.json": lambda rows: json.dumps(
        {"metainfo": {}, "data_list": [{"instances": [{"text": text}], "img_path": name} for name, text in rows]}
    ),
    "MMOCR 0.x.txt": lambda rows: json_lines({"filename": name, "text": text} for name, text in rows),
    "Hugging Face.jsonl": lambda rows: json_lines({"file_name": name, "text": text} for name, text in rows),
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_labels_stay_as_typed_in_every_form(tmp_path, form):
    rows = [(f"word {number}.png", text) for number, text in enumerate(TEXTS)]
    (tmp_path / form).write_bytes(LABEL_FILES[form](rows).encode())
    assert names_images(tmp_path / form)
    assert read_labels(tmp_path / form) == dict(rows)


@given(
    st.lists(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1), min_size=1, max_size=5),
    st.sampled_from(["Excel.txt", "Excel tabs.txt", "semicolons.txt", "table.txt", "docTR.json", "Hugging Face.jsonl"]),
)
def test_any_label_survives_a_spreadsheet_and_json(tmp_path_factory, texts, form):
    rows = [(f"{number}.jpg", text) for number, text in enumerate(texts)]
    (path := tmp_path_factory.mktemp("labels") / form).write_bytes(LABEL_FILES[form](rows).encode())
    assert read_labels(path) == dict(rows)


def test_json_numbers_stay_as_typed_and_a_no_break_space_is_a_space(tmp_path):
    (path := tmp_path / "a.json").write_text(
        '{"0.png": 2.50, "1.png": 7, "2.png": null, "3.png": "a\\u00a0b", "note": "x"}'
    )
    assert read_labels(path) == {"0.png": "2.50", "1.png": "7", "2.png": None, "3.png": "a b"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tsv", "0.png\tcafé\n".encode("utf-16"), "not UTF-8"),
        ("a.tsv", "0.png\tcafé\n".encode("cp1252"), "not UTF-8"),
        ("a.tsv", b"0.png\ta\n0.png\tb\n", "already has the label"),
        ("a.tsv", b"0.png\ta\nnonsense\n", "line 2"),
        ("a.tsv", b"0.png\ta\t0.9\n", "more than two columns"),
        ("a.csv", b"0.png,a,0.9\n1.png,b,0.8\n", "more than two columns"),
        ("a.csv", b"file,answer,split\n0.png,a,train\n", "more than two columns"),
        ("a.csv", b"file,text,label\n0.png,a,1\n", "could hold the text"),
        ("a.csv", b'0.png,"' + b"x" * 200_000 + b'"\n', "at most 1,000 characters"),
        ("a.txt", b'0.png\t[{"transcription": "a", "points": []}]\n', "list of boxes"),
        ("a.json", b'{"0.png": {"polygons": []}}', "list of boxes"),
        ("a.json", b'{"0.png": "a", "0.png": "b"}', "already has the label"),
        ("a.json", b'{"0.png": "a",\n"1.png": }', "line 2"),
        ("a.jsonl", b'{"file_name": "0.png", "a": "x", "b": "y"}', "'text' or 'label'"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_label_file_gets_its_cause(command, crops, name, content, cause):
    (crops / "labels.tsv").unlink()
    (crops / name).write_bytes(content)
    assert_refused(command("edge.evaluate", "--data", crops), name, cause)


def test_a_label_in_another_script_does_not_match_an_empty_reading():
    assert not metrics.is_correct("", "中文", "abc")


# For each split, the samples and the accuracy; or the exit status 2 and its cause.
CASES = {
    "doctr": [(4, 1)],
    "heic": [(2, 1)],
    "hugging-face": [(4, 1)],
    "missing-namesake": "test/1.jpg",
    "mjsynth": [(15, 1)],
    "mmocr": [(4, 1)],
    "paddle-several-images": [(4, 1)],
    "ppocrlabel": [(4, 1)],
    "ppocrlabel/Label.txt": "list of boxes",
    "split-folders": [(4, 1), (4, 1)],
    "third-column": [(4, 1)],
    "third-column-no-header": "more than two columns",
}


@pytest.mark.parametrize("case", CASES)
def test_the_folders_that_release_one_misread(command, tmp_path, case):
    result = command("edge.evaluate", "--data", FIXTURES / "labels" / case, "--json", "r.json")
    if isinstance(CASES[case], str):
        assert_refused(result, CASES[case])
    else:
        assert result.status == 0, result.err
        splits = json.loads((tmp_path / "r.json").read_text())["splits"].values()
        assert [(split["labelled_samples"], split["accuracy"]) for split in splits] == CASES[case]


def test_an_alphabet_may_be_a_dictionary_file(command, tmp_path):
    (path := tmp_path / "dict.txt").write_bytes("\ufeffa\r\n \r\ne\u0301\r\n中\r\n\r\n".encode())
    assert read_alphabet(str(path)) == "a é中"
    assert read_alphabet("中" * 6000) == "中" * 6000
    path.write_text("\n".join("0123456789"))
    arguments = ["edge.read", RELEASED / "numbers", "--model", RELEASED / "digits.pth", "--alphabet"]
    assert command(*arguments, path).status == 0
    assert_refused(command(*arguments, "dcit.txt"), "does not exist")
    path.write_text("<blank>\n0\n")
    assert_refused(command(*arguments, path), "line 1", "one character")
