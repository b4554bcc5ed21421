"""Long crops, turned crops, and --allow."""

import json

import pytest
from PIL import Image

import edge
from edge.ctc import Reading
from edge.errors import InputError
from edge.runtimes import open_model
from tests.helpers import WORDS, assert_refused, word_image

NUMBER = "4817263590482716"


@pytest.mark.parametrize("suffix", [None, ".pte", ".onnx"])
def test_long_numbers_are_read_beside_words(bundled, suffix):
    texts = [NUMBER, "Coffee", NUMBER * 3, "EXIT"]
    assert [text for text, _ in edge.Reader(bundled.get(suffix)).read(map(word_image, texts))] == texts


@pytest.mark.parametrize("suffix", [None, ".pte", ".onnx"])
def test_a_line_keeps_its_spaces(bundled, suffix):
    texts = ["NO ENTRY", "Total 19.99", "Fresh coffee and cake from 7:30"]
    assert [text for text, _ in edge.Reader(bundled.get(suffix)).read(map(word_image, texts))] == texts


def test_the_work_grows_as_a_lines_length_does_and_a_word_is_run_once(monkeypatch):
    runtime, windows = type(open_model()), []
    run = runtime.run
    monkeypatch.setattr(runtime, "run", lambda self, images: windows.append(len(images)) or run(self, images))
    monkeypatch.setattr("edge.read.crops._other_ways_up", lambda crop: [])
    edge.Reader().read([Image.new("L", (20 * 20, 20))])
    edge.Reader().read([Image.new("L", (200 * 20, 20))])
    monkeypatch.undo()
    monkeypatch.setattr(runtime, "run", lambda self, images: windows.append(len(images)) or run(self, images))
    edge.Reader().read([word_image("Coffee")])
    assert windows == [5, 50, 1]


def test_a_line_past_the_limit_is_refused_by_name(command, tmp_path):
    Image.new("L", (5010, 10)).save(tmp_path / "tape.png")
    assert_refused(command("edge.read", "tape.png"), "tape.png", "500 times")
    with pytest.raises(InputError, match="index 0: it is over 500 times"):
        edge.Reader().read([Image.new("L", (10, 5010))])


def test_a_lines_sr_image_is_one_picture(command, tmp_path):
    Image.new("L", (400, 20)).save(tmp_path / "line.png")
    assert command("edge.read", "line.png", "--save-sr", "sr").status == 0
    assert Image.open(tmp_path / "sr/line.png").size == (2 * (64 + 4 * 51), 32)


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_a_turned_crop_is_read(angle):
    texts = ["Coffee", "market", "Bakery", "PHARMACY", "Kitchen"]
    readings = edge.Reader().read([word_image(text).rotate(angle, expand=True) for text in texts])
    assert [text for text, _ in readings] == texts


def test_tall_characters_and_upright_words_are_not_turned():
    texts = ["6", "9", "7", "I", "L", "19", "69", "MOW", *WORDS]
    assert [text for text, _ in edge.Reader().read(map(word_image, texts))] == texts


@pytest.mark.parametrize(
    ("upright", "turned", "wanted"),
    [
        (("", 0.99), ("Coffee", 0.9), "Coffee"),  # as a model that was trained with --upside-down reads it
        (("", 0.99), ("1", 0.9), ""),
        (("1IX3", 0.7), ("EXIT", 0.99), "EXIT"),
        (("69", 0.85), ("96", 0.99), "69"),
        (("D", 0.66), ("C", 0.94), "D"),
        (("I", 0.4), ("-", 0.99), "I"),
        (("Hotel", 0.5), ("", 0.99), "Hotel"),
        (("Hotel", 0.0), ("Motel", 0.0), "Hotel"),
    ],
)
def test_a_turned_reading_wins_only_where_it_is_clearly_better(monkeypatch, upright, turned, wanted):
    readings = iter([[Reading(*upright)], [Reading(*turned)]])
    monkeypatch.setattr("edge.ctc.decode", lambda *_: next(readings))
    assert edge.Reader().read([word_image("Coffee")])[0].text == wanted


def test_a_letter_that_the_model_misses_is_not_turned_into_another(monkeypatch):
    """The bundled model reads no text in this J: see the model card."""
    reading = edge.Reader().read([word_image("J")])
    monkeypatch.setattr("edge.read.crops._other_ways_up", lambda crop: [])
    assert edge.Reader().read([word_image("J")]) == reading


def test_allow_restricts_the_characters_and_folds_case(command, crops, tmp_path):
    capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    assert edge.Reader().read([word_image("Coffee")], allow=capitals)[0].text == "COFFEE"
    assert command("edge.read", crops / "2.png", "--allow", "0123456789", "--json", "r.json").status == 0
    assert json.loads((tmp_path / "r.json").read_text())["results"][0]["text"] == "250"
    assert_refused(command("edge.read", crops, "--allow", "中文"), "none of the allowed")
