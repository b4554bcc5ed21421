"""Rendered text and its degradations."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

import edge
from edge.contract import PRINTABLE
from edge.train.synthesis import degradation
from edge.train.synthesis.glyphs import draw_glyphs
from edge.train.synthesis.rendering import render
from edge.train.synthesis.texts import MAX_LENGTH, make_texts, to_classes
from tests.helpers import WORDS


def test_rendered_words_say_what_their_labels_say():
    torch.manual_seed(0)
    texts = WORDS * 8
    canvas, _ = render(draw_glyphs([], PRINTABLE), torch.tensor(to_classes(texts, PRINTABLE, MAX_LENGTH)))
    readings = edge.Reader().read(degradation.crop(canvas).permute(0, 2, 3, 1).numpy())
    assert np.mean([text == wanted for (text, _), wanted in zip(readings, texts, strict=True)]) > 0.8


@given(st.integers(0, 10**6), st.floats(0.05, 40), st.floats(0, 1))
def test_degradations_give_valid_pictures(seed, aspect, severity):
    torch.manual_seed(seed)
    canvas, one = torch.rand(2, 3, *degradation.CANVAS), torch.ones(2, 1, 1, 1)
    canvas[0] = seed % 2
    for image in degradation.camera(canvas, one * aspect, one * severity), degradation.repeated_blur(canvas):
        assert image.shape == (2, 3, 16, 64)
        assert 0 <= image.min() <= image.max() <= 1
        assert image[1].std() < canvas[1].std()


@given(st.text("abcXYZ019.$é中", min_size=1), st.integers(0, 99))
def test_texts_stay_in_the_alphabet(alphabet, seed):
    texts = make_texts(["Word", "中文"], alphabet, 20, seed)
    assert len(texts) == 20
    assert all(0 < len(text) <= MAX_LENGTH and set(text) <= set(alphabet) for text in texts)
