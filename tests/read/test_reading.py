"""edge.read's lines, and edge.Reader inside someone else's program."""

import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edge
from edge.errors import InputError
from edge.read.output import output_line
from tests.helpers import RELEASED, WORDS, assert_refused, encoded, python, word_image, write_numbers


def transparent(ink):
    image = Image.new("RGBA", word_image("Coffee").size, ink)
    image.putalpha(word_image("Coffee", 255, 0, "L"))
    return encoded(image)


def test_light_text_on_transparent_and_odd_sizes_read():
    readings = edge.Reader().read([transparent("white"), Image.new("L", (1, 1)), Image.new("RGB", (32, 256))])
    assert readings[0].text == "Coffee"
    assert len(readings) == 3
    assert edge.Reader().read([]) == []


def test_read_prints_a_line_each_and_reports_what_it_cannot_read(command, crops, tmp_path):
    (crops / "1.png").rename(crops / "1 misnamed.jpg")
    (crops / "broken.png").write_bytes((crops / "0.png").read_bytes()[:90])
    (crops / "._0.png").write_text("macOS")
    (crops / ".DS_Store").write_text("macOS")
    result = command("edge.read", crops, "--save-sr", "sr")
    rows = [line.split("\t") for line in result.out.splitlines()]
    assert [text for _, text, _ in rows] == WORDS
    assert all(0 < float(confidence) <= 1 for _, _, confidence in rows)
    assert_refused(result, "broken.png")
    assert [Image.open(path).size for path in (tmp_path / "sr").iterdir()] == [(128, 32)] * 6


def test_save_sr_never_writes_over_an_input_or_a_namesake(command, crops):
    before = (crops / "0.png").read_bytes()
    word_image("other").save(crops / "0.jpg")
    assert command("edge.read", crops / "0.png", crops / "0.jpg", "--save-sr", crops).status == 0
    assert (crops / "0.png").read_bytes() == before
    assert sorted(path.name for path in crops.glob("0-*")) == ["0-2.png", "0-3.png"]


def test_reading_with_onnx_imports_no_torch(bundled, crops):
    script = "import sys, edge; print(edge.Reader(sys.argv[1]).read([sys.argv[2]])[0].text, 'torch' in sys.modules)"
    assert python("-c", script, bundled[".onnx"], crops / "0.png").stdout == "Coffee False\n"


AWKWARD = st.text(st.sampled_from("a1 \t\r\n\x1b\x85\u2028\"'=+-@.,\\é"), max_size=6)


@given(st.lists(st.tuples(AWKWARD.filter(bool), AWKWARD), min_size=1, max_size=4))
def test_each_reading_is_one_row_of_three_cells_and_none_is_a_formula(readings):
    printed = "".join(output_line(path, text, 0.5) + "\n" for path, text in readings)
    rows = list(csv.reader(io.StringIO(printed, newline=""), delimiter="\t", strict=True))
    assert [len(row) for row in rows] == [3] * len(readings) == [3] * len(printed.splitlines())
    for (path, text), row in zip(readings, rows, strict=True):
        assert all(cell.isprintable() for cell in row)
        assert not any(re.match(r" *([=@]|[+-].*[^0-9.,])", cell) for cell in row)
        assert not (path + text).isprintable() or (row[0].endswith(path) and row[1] in (text, f"'{text}"))


def test_ordinary_texts_are_printed_as_they_are():
    for text in "-19.99", "+44", '5"', "a,b", "":
        assert output_line("a b.png", text, 1) == f"a b.png\t{text}\t1.0000"
    assert output_line("=a.png", "=A1+1", 1) == "./=a.png\t'=A1+1\t1.0000"


def test_a_name_cannot_steer_the_terminal(command, tmp_path):
    word_image("Exit").save(tmp_path / "a\x1b[2J.png")
    (tmp_path / "b\x1b[2J.png").touch()
    result = command("edge.read", tmp_path)
    assert ("\x1b" in result.out + result.err, "b\\x1b[2J.png" in result.err) == (False, True)


def test_the_reader_takes_open_files_and_names_what_it_cannot_read(crops):
    reader = edge.Reader()
    with (crops / "0.png").open("rb") as file:
        assert reader.read(file)[0].text == "Coffee"
    assert reader.read([io.BytesIO(encoded(word_image("Hotel")))])[0].text == "Hotel"
    with pytest.raises(InputError, match="index 1: it has no pixels"):
        reader.read([crops / "0.png", np.zeros((0, 9, 3), np.uint8)])
    with pytest.raises(InputError, match=r"labels\.tsv: it is not an image"):
        reader.read([crops / "0.png", crops / "labels.tsv"])


FORKING = """
import os, signal, sys, warnings, edge
warnings.filterwarnings("ignore", ".*use of fork")  # Python's own, to any script that forks beside threads
reader = edge.Reader(sys.argv[1] or None, threads=2)
print(reader.read([sys.argv[2]] * 4)[0].text, flush=True)
if not os.fork():
    signal.alarm(60)
    print(reader.read([sys.argv[2]] * 4)[0].text, flush=True)
    os._exit(0)
os.wait()
print(reader.read(sys.argv[2])[0].text)
"""


@pytest.mark.parametrize("suffix", [None, ".pte", ".onnx", ".mlpackage"])
def test_the_reader_prints_nothing_and_works_in_a_forked_child(bundled, crops, suffix):
    done = python("-c", FORKING, bundled.get(suffix, ""), crops / "0.png", OMP_NUM_THREADS="2")
    assert (done.stdout, done.stderr) == ("Coffee\n" * 3, "")


@pytest.mark.parametrize("suffix", [".pte", ".onnx"])
def test_many_files_read_the_same_on_all_cores_as_on_one_and_without_the_compiler(tmp_path, suffix):
    write_numbers(tmp_path / "crops", 260)
    (tmp_path / "crops/200.png").write_text("no picture")
    words = "-X", "importtime", "-m", "edge.read", "crops", "--model", RELEASED / f"digits{suffix}", "--verbose"
    shared, alone = (python(*words, *more, cwd=tmp_path) for more in (["--save-sr", "sr"], ["--threads", 1]))
    assert (shared.returncode, shared.stdout, shared.stderr.count("cannot read")) == (2, alone.stdout, 1)
    assert len(shared.stdout.splitlines()) == len(list((tmp_path / "sr").rglob("*.png"))) == 259
    assert "executorch.exir" not in shared.stderr
