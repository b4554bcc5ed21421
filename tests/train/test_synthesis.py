"""Rendered text and its degradations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import edge
from edge import metrics
from edge.contract import PRINTABLE
from edge.data.windows import join_images
from edge.train.synthesis import degradation
from edge.train.synthesis.framing import choose_pose
from edge.train.synthesis.glyphs import draw_glyphs
from edge.train.synthesis.randomness import BatchRandom
from edge.train.synthesis.rendering import render, within_budget
from edge.train.synthesis.segments import FACES
from edge.train.synthesis.styles import Style
from edge.train.synthesis.texts import MAX_LENGTH, make_texts, to_classes
from tests.helpers import WORDS

ALPHABET = PRINTABLE + " "


def rendered(texts, style, backgrounds=None):
    """Each text's windows, for as many of the texts as were drawn."""
    torch.manual_seed(0)
    classes, styles = torch.tensor(to_classes(texts, ALPHABET, MAX_LENGTH)), torch.full((len(texts),), style)
    canvases, _, counts, _ = render(draw_glyphs([], ALPHABET), classes, styles, backgrounds)
    return [windows.numpy() for windows in degradation.crop(canvases).split(counts.tolist())]


def read(lines):
    return [text for text, _ in edge.Reader().read([join_images(line).transpose(1, 2, 0) for line in lines])]


def test_rendered_words_say_what_their_labels_say():
    texts = WORDS * 8
    assert (
        np.mean([text == wanted for text, wanted in zip(read(rendered(texts, Style.WORD)), texts, strict=False)]) > 0.8
    )


def test_a_rendered_line_runs_on_through_its_windows():
    text = "Coffee market Hotel 2.50 EXIT 4821"
    lines = rendered([text] * 120, Style.RECEIPT)
    assert min(map(len, lines)) >= 3
    edits = [metrics.edit_distance(reading.replace(" ", ""), text.replace(" ", "")) for reading in read(lines)]
    assert np.median(edits) <= 3


@pytest.mark.parametrize("style", Style)
def test_every_style_gives_valid_pictures_within_the_budget(style):
    backgrounds = torch.randint(256, (3, 3, *degradation.CANVAS), dtype=torch.uint8)
    windows = np.concatenate(rendered(["1", "12:34", "4000 1234 5678 9010"] * 6, style, backgrounds))
    assert 12 <= len(windows) <= 18
    assert 0 <= windows.min() < windows.max() <= 1


@given(st.lists(st.integers(1, 4), min_size=1, max_size=30), st.integers(1, 30))
def test_a_batch_is_filled_exactly_while_short_samples_remain(counts, budget):
    chosen = within_budget(torch.tensor(counts), budget).tolist()
    filled, left_out = sum(counts[i] for i in chosen), [n for i, n in enumerate(counts) if i not in chosen]
    assert chosen[0] == 0
    assert filled == max(budget, counts[0]) or (filled < budget and 1 not in left_out)


@given(st.integers(0, 10**6), st.floats(3, 600), st.floats(7, 20))
def test_a_pose_maps_its_text_to_the_picture_and_back(seed, half_width, half_height):
    torch.manual_seed(seed)
    one = torch.ones(50, 1, 1, 1)
    pose = choose_pose(one * half_width, one * half_height, one, BatchRandom(50, one.device))
    points = [half * (2 * torch.rand(50, 1, 4, 4) - 1) for half in (half_width, half_height)]
    torch.testing.assert_close(pose.to_strip(*pose.to_picture(*points)), points, atol=0.01, rtol=0)


def test_a_picture_without_text_does_not_show_its_text():
    assert not set(read(rendered(WORDS * 4, Style.NO_TEXT))) & set(WORDS)


def test_seven_segment_digits_differ_and_an_eight_covers_them_all():
    for face in FACES:
        digits = [np.asarray(face.draw(digit, 48, (8, 35))) for digit in "0123456789"]
        assert len({digit.tobytes() for digit in digits}) == 10
        assert all((digit <= digits[8]).all() for digit in digits)
        assert face.draw("x", 48, (8, 35)).getbbox() is None


@given(st.integers(0, 10**6), st.floats(0.05, 40), st.floats(0, 1))
def test_degradations_give_valid_pictures(seed, aspect, severity):
    torch.manual_seed(seed)
    canvas, one = torch.rand(9, 3, *degradation.CANVAS), torch.ones(9, 1, 1, 1)
    canvas[0], random = seed % 2, BatchRandom(9, canvas.device)
    for image in (
        degradation.camera(canvas, one * aspect, one * severity, 0.5, random),
        degradation.repeated_blur(canvas, random),
    ):
        assert image.shape == (9, 3, 16, 64)
        assert 0 <= image.min() <= image.max() <= 1
        assert image[1:].std() < canvas[1:].std()  # together, since a resize that only picks points smooths nothing


@given(st.text("abcXYZ019.$é中", min_size=1), st.sampled_from(["", " "]), st.integers(0, 99))
def test_texts_stay_in_the_alphabet(alphabet, space, seed):
    texts = [text for text, _ in make_texts(["Word", "中文"], alphabet + space, 20, seed)]
    assert len(texts) == 20
    assert all(0 < len(text) <= MAX_LENGTH and set(text) <= set(alphabet + space) for text in texts)
    assert all(text == " ".join(text.split()) for text in texts)
