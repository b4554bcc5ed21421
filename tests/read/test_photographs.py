"""Reader.read_regions, and edge.read --detect."""

import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edge
from edge.errors import InputError
from edge.read.regions import reading_order, straighten
from tests.helpers import assert_refused, word_image

PLACES = {"Coffee": (60, 60), "market": (380, 64), "4821": (80, 220), "Hotel": (360, 340)}
SIZE = (640, 480)


def rectangle(left, top, right, bottom):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def turned(points, degrees):
    """As Pillow turns the photograph: anticlockwise about its middle."""
    cosine, sine, middle = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), np.divide(SIZE, 2)
    return (points - middle) @ np.array([[cosine, -sine], [sine, cosine]]) + middle


@pytest.fixture
def photo():
    picture, boxes = Image.new("RGB", SIZE, "white"), []
    for word, (x, y) in PLACES.items():
        picture.paste(crop := word_image(word), (x, y))
        boxes.append((x, y, x + crop.width, y + crop.height))
    return picture, boxes


@given(st.integers(-60, 500), st.integers(-60, 400), st.integers(130, 300), st.integers(-20, 20))
def test_a_large_box_shrinks_to_the_same_picture_also_past_the_edge(left, top, height, degrees):
    x, y = np.meshgrid(*map(np.arange, SIZE))
    shades = 128 + 100 * np.sin(x / 25) * np.sin(y / 25) * np.sin(np.pi * x / SIZE[0]) * np.sin(np.pi * y / SIZE[1])
    photo, corners = Image.fromarray(shades.astype(np.uint8)), rectangle(left, top, left + 400, top + height)
    corners = turned(corners, degrees)
    whole, small = straighten(photo, corners, (999, 999)), straighten(photo, corners, (16, 64))
    assert small.width == 133
    assert np.abs(np.asarray(whole.resize(small.size), float) - np.asarray(small)).mean() < 2


def test_rectangles_and_tilted_quadrilaterals_are_read(photo):
    picture, boxes = photo
    assert [text for text, _ in edge.Reader().read_regions(picture, boxes)] == list(PLACES)
    tilted = picture.rotate(-12, Image.Resampling.BICUBIC, fillcolor="white")
    corners = [turned(rectangle(*box), -12) for box in boxes]
    assert [text for text, _ in edge.Reader().read_regions(tilted, corners)] == list(PLACES)
    assert edge.Reader().read_regions(picture, []) == []


def test_a_box_may_overhang_the_photograph():
    crop = word_image("Coffee")
    assert edge.Reader().read_regions(crop, [(-4, -3, crop.width + 4, crop.height + 3)])[0].text == "Coffee"


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((300, 200, 80, 30), "not \\(x, y, width, height\\)"),
        ((5, 5, 5, 40), "no area"),
        (rectangle(0, 0, 50, 20)[::-1], "not clockwise"),
        ((700, 10, 800, 40), "outside the photograph, which is 640x480"),
        ((0, 0, 1e9, 1e9), "outside"),
        ((1, 2, 3), "neither"),
        ((0, 0, float("nan"), 9), "neither"),
        ("left", "neither"),
    ],
)
def test_a_bad_box_is_named_with_its_cause(photo, box, cause):
    with pytest.raises(InputError, match=f"box 1 .*{cause}"):
        edge.Reader().read_regions(photo[0], [photo[1][0], box])


@given(st.permutations(range(12)), st.floats(-30, 30))
def test_reading_order_follows_tilted_rows(order, degrees):
    grid = [(150 * column, 30 * row + 3 * (column % 2)) for row in range(4) for column in range(3)]
    boxes = [turned(rectangle(x, y, x + 120, y + 24), degrees) for x, y in grid]
    assert np.array_equal(reading_order([boxes[index] for index in order]), boxes)


def test_detect_prints_each_text_in_reading_order_and_draws_on_a_copy(command, photo, tmp_path):
    picture, boxes = photo
    picture.save(tmp_path / "shop.png")
    result = command("edge.read", "shop.png", "--detect", "--draw", ".", "--json", "r.json")
    rows = [line.split("\t") for line in result.out.splitlines()]
    assert (result.status, [row[1] for row in rows]) == (0, list(PLACES))
    found = [row["box"] for row in json.loads((tmp_path / "r.json").read_text())["results"]]
    assert [" ".join(f"{x},{y}" for x, y in box) for box in found] == [row[3] for row in rows]
    assert np.abs(np.subtract(found, [rectangle(*box) for box in boxes])).max() < 12
    assert Image.open(tmp_path / "shop.png").tobytes() == picture.tobytes()
    drawn = Image.open(tmp_path / "shop-2.png")
    assert (drawn.size, drawn.tobytes() == picture.tobytes()) == (SIZE, False)


def test_a_photograph_without_text_is_said_to_have_none(command, tmp_path):
    Image.new("RGB", SIZE, "grey").save(tmp_path / "wall.png")
    result = command("edge.read", "wall.png", "--detect")
    assert (result.status, result.out, "No text was found in wall.png" in result.err) == (0, "", True)


def test_a_photograph_without_detect_gets_advice_and_a_large_crop_does_not(command, photo, tmp_path):
    photo[0].save(tmp_path / "shop.png")
    word_image("Coffee").resize((1000, 320)).save(tmp_path / "large.png")
    assert ["--detect" in command("edge.read", name).err for name in ("shop.png", "large.png")] == [True, False]


def test_detect_says_what_to_install_and_which_options_fit(command, crops, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    assert_refused(command("edge.read", crops, "--detect"), "pip install", "[detect]")
    assert_refused(command("edge.read", crops, "--draw", "marked"), "--detect")
    assert_refused(command("edge.read", crops, "--detect", "--save-sr", "sr"), "--draw")
