"""CTC decoding."""

from collections import Counter
from itertools import groupby, product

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
    [reading] = ctc.decode(np.log(probabilities)[None] + 7, alphabet)
    assert reading.text == text
    assert 0.9 ** len(steps) - 1e-9 <= reading.confidence <= 1


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 999))
def test_the_confidence_is_the_sum_over_all_the_paths_that_spell_the_text(lengths, seed):
    random = np.random.default_rng(seed)
    sequences = [2 * random.normal(size=(steps, 3)) for steps in lengths]
    for logits, (text, confidence) in zip(sequences, ctc.decode(sequences, "ab"), strict=True):
        probabilities, totals = ctc.softmax(logits), Counter()
        for path in product(range(3), repeat=len(logits)):
            spelt = "".join(" ab"[index] for index, _ in groupby(path)).replace(" ", "")
            totals[spelt] += probabilities[range(len(path)), path].prod()
        assert confidence == pytest.approx(totals[text])


@given(st.text("aAbO0.", min_size=1), st.integers(0, 999))
def test_only_allowed_characters_are_read(allow, seed):
    logits = 3 * np.random.default_rng(seed).normal(size=(12, 7))
    [(text, confidence)] = ctc.decode([ctc.restrict(logits, "aAbO0.", allow)], "aAbO0.")
    assert set(text) <= set(allow)
    assert 0 < confidence <= 1


@pytest.mark.parametrize(("allow", "wanted"), [("aAO0.", "aO."), ("A0", "A0"), ("aO", "aO")])
def test_a_barred_letter_becomes_its_other_case_or_its_likeliest_twin_and_a_sign_is_dropped(allow, wanted):
    logits = np.zeros((3, 6))
    logits[0, 1] = logits[1, 3] = logits[2, 5] = 9
    logits[1, 4] = logits[2, 4] = 6
    assert ctc.decode([ctc.restrict(logits, "aAO0.", allow)], "aAO0.")[0].text == wanted
