"""CTC decoding."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge import ctc


@given(st.text("ab-é", max_size=8), st.data())
def test_ctc_decoding_undoes_any_alignment(text, data):
    alphabet, steps = "ab-é", [0]
    for index in (alphabet.index(character) + 1 for character in text):
        steps += [0] * data.draw(st.integers(int(steps[-1] == index), 2)) + [index] * data.draw(st.integers(1, 3))
    probabilities = np.eye(5)[steps] * 0.875 + 0.025
    assert ctc.decode(np.log(probabilities)[None] + 7, alphabet) == [(text, pytest.approx(0.9 ** len(steps)))]
