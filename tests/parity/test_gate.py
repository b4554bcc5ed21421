"""The gate, on the real outputs of the bundled int8 .pte with one subtle fault at a time."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge import ctc, metrics
from edge.contract import ALPHANUMERIC, OUR_GEOMETRY, PRINTABLE, Outputs
from edge.data.samples import stack_images
from edge.outputs import reference_path
from edge.parity.comparison import is_sure
from edge.parity.gate import judge
from edge.parity.reference import Reference
from edge.parity.reference_file import read_reference
from edge.runtimes import open_model


@pytest.fixture(scope="module")
def real(bundled):
    """The embedded samples, the server's outputs and the artifact's, and a function that judges changed ones."""
    runtime, reference = open_model(bundled[".pte"]), read_reference(reference_path(bundled[".pte"]))
    samples = [sample for batch, _ in reference.batches() for sample in batch]
    server = Outputs(*map(np.concatenate, zip(*(outputs for _, outputs in reference.batches()), strict=True)))
    artifact = runtime.run(stack_images(samples))

    def verdict(sr=artifact.sr, logits=artifact.logits, chosen=slice(None), precision="int8", labels=(), **options):
        kept = np.arange(len(samples))[chosen]
        labelled = [replace(samples[i], label=labels[i]) if labels else samples[i] for i in kept]
        batch = labelled, Outputs(server.sr[kept], server.logits[kept])
        metadata = replace(runtime.metadata, precision=precision)
        return judge(
            Reference(reference.provenance, lambda: iter([batch])),
            metadata,
            lambda images: Outputs(sr[kept[: len(images)]], logits[kept[: len(images)]]),
            **options,
        )

    return server, artifact, verdict


def missed(verdict):
    return verdict.outcome, [row.name for row in verdict.criteria if not row.passed]


def test_the_true_outputs_pass(real):
    assert missed(real[2]()) == ("passed", [])


def test_one_wrong_pixel_fails_the_largest_error_alone(real):
    _, artifact, verdict = real
    sr = artifact.sr.copy()
    sr[7, 0, 31, 127] += 0.3
    assert missed(verdict(sr=sr)) == ("failed", ["largest SR error"])


def test_an_image_five_levels_too_bright_fails_the_psnr_alone(real):
    _, artifact, verdict = real
    assert missed(verdict(sr=artifact.sr + 5 / 255)) == ("failed", ["SR PSNR dB"])


def test_a_wrong_scale_that_changes_no_text_fails_the_logit_error_alone(real):
    _, artifact, verdict = real
    assert missed(verdict(logits=artifact.logits * 0.92)) == ("failed", ["logit error"])


def sure_samples(server):
    return np.array([is_sure(logits[None], OUR_GEOMETRY) for logits in server.logits])


def with_stray_stop(logits, samples):
    """One logit of 2,500 is wrong in each of these samples: just enough to end its text with a full stop."""
    logits = logits.copy()
    logits[samples, -1, PRINTABLE.index(".") + 1] = logits[samples, -1].max(-1) + 0.1
    return logits


def test_a_stray_character_in_one_sure_text_of_thirty_fails_the_sure_texts(real):
    server, artifact, verdict = real
    outcome, names = missed(
        verdict(logits=with_stray_stop(artifact.logits, np.flatnonzero(sure_samples(server))[::30]))
    )
    assert (outcome, "changed texts where sure" in names, "logit error" in names) == ("failed", True, False)


def test_a_stray_character_only_where_the_server_is_unsure_fails_the_accuracy_alone(real, bundled):
    """The labels are the server's texts: a stray character costs no accuracy in a text that was wrong already."""
    server, _, verdict = real
    labels = [text for text, _ in ctc.decode(server.logits, open_model(bundled[".pte"]).metadata.alphabet)]
    assert missed(verdict(logits=server.logits, labels=labels)) == ("passed", [])
    logits = with_stray_stop(server.logits, np.flatnonzero(~sure_samples(server)))
    assert missed(verdict(logits=logits, labels=labels)) == ("failed", ["points of accuracy lost"])


def test_a_floor_on_accuracy(real):
    verdict = real[2]
    accuracy = verdict().errors.accuracy
    assert missed(verdict(min_accuracy=accuracy)) == ("passed", [])
    assert missed(verdict(min_accuracy=accuracy + 0.01)) == ("failed", ["accuracy"])


def test_a_raised_blank_fails_where_the_server_is_sure_and_never_passes_where_it_is_not(real):
    server, artifact, verdict = real
    logits = artifact.logits + 3.5 * (np.arange(artifact.logits.shape[2]) == 0)
    assert verdict(logits=logits).outcome == "failed"
    unsure = verdict(logits=logits, chosen=~sure_samples(server))
    assert (unsure.outcome, unsure.passed, unsure.samples > 32) == ("inconclusive", False, True)
    assert "--data" in unsure.missing_evidence[0]


def test_a_correct_file_misses_no_limit_where_the_server_is_unsure(real):
    server, _, verdict = real
    assert missed(verdict(chosen=~sure_samples(server))) == ("inconclusive", ["samples that the server is sure of"])


def test_few_samples_are_inconclusive_in_any_precision_unless_grossly_wrong(real):
    server, artifact, verdict = real
    for precision in "int8", "fp16", "fp32":
        assert verdict(*server, chosen=slice(31), precision=precision).outcome == "inconclusive"
        assert verdict(*server, chosen=slice(32), precision=precision).outcome == "passed"
    assert verdict(logits=artifact.logits * 0, chosen=slice(4)).outcome == "failed"


def test_one_image_repeated_is_one_sample(real):
    verdict = real[2](chosen=[3] * 100)
    assert (verdict.outcome, verdict.samples, verdict.left_out) == ("inconclusive", 1, 99)


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_the_margin_is_the_least_rise_of_one_logit_that_changes_the_text(seed, steps):
    logits = np.random.default_rng(seed).normal(size=(1, steps, 3))
    [(text, _)], rises = ctc.decode(logits, "ab"), []
    for step, index in np.ndindex(steps, 3):
        changed = logits.copy()
        changed[0, step, index] = 99
        if ctc.decode(changed, "ab")[0].text != text:
            rises.append(logits[0, step].max() - logits[0, step, index])
    assert ctc.text_margin(logits)[0] == pytest.approx(min(rises))


@given(st.integers(1, 60), st.floats(0.1, 5))
def test_sureness_does_not_depend_on_the_length(length, clarity):
    logits = clarity * np.eye(3)[[1, 0, 2, 0] * length][None]
    assert ctc.text_margin(logits)[0] == pytest.approx(clarity)


@pytest.mark.parametrize(
    ("label", "alphabet", "expected"),
    [
        ("2.12", PRINTABLE, "2.12"),
        ("Don't", PRINTABLE, "Don't"),
        ("Don't go", ALPHANUMERIC, "dontgo"),
        ("a b", "ab ", "a b"),
        ("中文", ALPHANUMERIC, "中文"),
        ("?", ALPHANUMERIC, "?"),
    ],
)
def test_accuracy_is_exact_text_as_far_as_the_alphabet_goes(label, alphabet, expected):
    assert metrics.expected_text(label, alphabet) == expected
