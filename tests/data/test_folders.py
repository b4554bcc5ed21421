"""Which image a row means, and what a folder holds."""

import json
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.data.datasets import open_data
from edge.errors import InputError
from tests.helpers import assert_refused, word_image, write_lmdb


def matched(folder, images, rows):
    """For each row, the image that it is given, or None if it will be reported as missing."""
    for image in images:
        (folder / image).parent.mkdir(parents=True, exist_ok=True)
        (folder / image).touch()
    (folder / "gt.txt").write_text("".join(f"{row}\ttext {number}\n" for number, row in enumerate(rows)))
    [entries] = open_data(folder).values()
    return [entry.image.relative_to(folder).as_posix() if entry.image.exists() else None for entry in entries]


NFD = unicodedata.normalize("NFD", "café.png")


@pytest.mark.parametrize(
    ("images", "rows", "wanted"),
    [
        (["train/1.jpg"], ["train/1.jpg", "test/1.jpg"], ["train/1.jpg", None]),
        (["train/1.jpg", "train/2.jpg"], ["test/1.jpg", "test/2.jpg"], [None, None]),
        (["1.jpg", "old/2.jpg"], ["1.jpg", "2.jpg"], ["1.jpg", None]),
        (["1.jpg"], ["1.jpg", "test/1.jpg"], ["1.jpg", None]),
        (["i/1.jpg", "i/2.jpg", "old/2.jpg"], ["1.jpg", "2.jpg"], ["i/1.jpg", "i/2.jpg"]),
        (
            ["i/1.jpg", "i/2.jpg", "old/2.jpg", "old/3.jpg", "i/4.jpg"],
            ["1.jpg", "2.jpg", "3.jpg", "4.jpg"],
            ["i/1.jpg", "i/2.jpg", None, "i/4.jpg"],
        ),
        (["a/1.jpg", "b/2.jpg"], ["1.jpg", "2.jpg"], ["a/1.jpg", "b/2.jpg"]),
        (["0.png"], ["train_data\\rec\\0.PNG"], ["0.png"]),
        (["i/0.png"], ["D:\\old\\i\\0.png"], ["i/0.png"]),
        ([NFD], ["café.png"], [NFD]),
    ],
)
def test_a_row_gets_its_own_image_or_none(tmp_path, images, rows, wanted):
    assert matched(tmp_path, images, rows) == wanted


@pytest.mark.parametrize(
    ("images", "rows"), [(["a/1.jpg", "b/1.jpg"], ["1.jpg"]), (["1.jpg"], ["train/1.jpg", "test/1.jpg"])]
)
def test_a_row_that_could_mean_two_things_is_refused(tmp_path, images, rows):
    with pytest.raises(InputError, match="could"):
        matched(tmp_path, images, rows)


@given(st.sets(st.tuples(st.sampled_from("abc"), st.integers(1, 4)), min_size=2), st.data())
def test_with_full_paths_no_row_ever_gets_a_namesake(tmp_path_factory, files, data):
    rows = sorted(f"{folder}/{number}.jpg" for folder, number in files)
    images = data.draw(st.sets(st.sampled_from(rows), min_size=1))
    assert matched(tmp_path_factory.mktemp("set"), images, rows) == [row if row in images else None for row in rows]


def test_stray_files_are_no_label_files(command, crops):
    (crops / "notes.txt").write_bytes("Crops de café, like 0.png and so on".encode("cp1252"))
    (crops / "README.txt").write_text("The files are named 0.png, 1.png and so on.")
    assert command("edge.read", crops, "--json", crops / "readings.json").status == 0
    result = command("edge.evaluate", "--data", crops)
    assert (result.status, result.err, "100.00%" in result.out) == (0, "", True)


def test_nothing_is_passed_over_without_a_word(command, crops, tmp_path):
    (crops / "labels.tsv").write_text("scan.jp2\tLost\n0.png\tCoffee\n1.png\t###\n2.png\t\n")
    (crops / "scan.jp2").touch()
    result = command("edge.evaluate", "--data", crops, "--json", "r.json")
    assert all(words in result.err for words in ("line 1", "scan.jp2", "2 of the labels are empty", "3 of the images"))
    average = json.loads((tmp_path / "r.json").read_text())["average"]
    assert (average["samples"], average["labelled_samples"], average["accuracy"]) == (3, 1, 1)


def test_splits_lmdbs_and_linked_folders_hide_nothing(crops, tmp_path):
    (top := tmp_path / "top").mkdir()
    shutil.copytree(crops, top / "train")
    (top / "test").symlink_to(crops)
    (top / "train/loop").symlink_to(top)
    write_lmdb(top / "store", 3)
    assert {name: len(entries) for name, entries in open_data(top).items()} == {"store": 3, "test": 6, "train": 6}
    (plain := tmp_path / "plain").mkdir()
    write_lmdb(plain / "store", 2)
    word_image("a").save(plain / "a.png")
    assert {name: len(entries) for name, entries in open_data(plain).items()} == {"store": 2, "plain": 1}


def test_a_hundred_label_files_make_one_short_message(command, crops):
    for number in range(108):
        (crops / f"gt{number}.txt").write_text("0.png\ta\n")
    result = command("edge.evaluate", "--data", crops)
    assert_refused(result, "several label files", "106 more")
