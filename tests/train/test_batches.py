"""Batches of real and synthetic lines."""

from dataclasses import replace

import pytest
import torch

import edge
from edge.contract import PRINTABLE
from edge.train.config import TrainingConfig
from edge.train.label_checks import Labelling
from edge.train.real_data import load_real_data
from edge.train.sampler import BatchSampler
from tests.helpers import word_image, write_numbers

ALPHABET = PRINTABLE + " "


def sampler_of(config):
    torch.manual_seed(0)
    return BatchSampler(config, load_real_data(config, ALPHABET), ALPHABET, torch.device("cpu"))


@pytest.mark.parametrize("synthetic", [0, 0.5, 1])
def test_a_batch_counts_windows_and_keeps_each_line_whole(crops, tmp_path, synthetic):
    lines = write_numbers(tmp_path / "lines", 8, repeats=4)
    config = TrainingConfig(data=[crops], caseless_data=[lines], backgrounds=crops, synthetic=synthetic, validation=0)
    batch = sampler_of(replace(config, steps=1)).batch(48)
    assert 40 <= len(batch.lr) == len(batch.hr) == sum(batch.windows) <= 48
    assert len(batch.windows) == len(batch.classes) == len(batch.labellings) == len(batch.is_labelled)
    assert max(batch.windows) > 2
    assert (Labelling.CASELESS in batch.labellings.tolist()) == (synthetic < 1)
    assert ((batch.classes > 0).sum(1) <= 20 * torch.tensor(batch.windows)).all()


def test_a_small_set_is_not_drowned_by_a_large_one(crops, tmp_path):
    config = TrainingConfig(
        caseless_data=[crops], data=[write_numbers(tmp_path / "many", 150)], synthetic=0, validation=0
    )
    share = (sampler_of(config).batch(400).labellings == Labelling.CASELESS).float().mean()
    assert share == pytest.approx(6**0.5 / (6**0.5 + 150**0.5), abs=0.05)


def test_fine_tuning_on_lines_teaches_the_space(command, tmp_path):
    texts = [f"{first} {second} {first}" for first in ("12", "507", "Hotel") for second in ("market", "4821", "EXIT")]
    (folder := tmp_path / "lines").mkdir()
    for index, text in enumerate(texts):
        word_image(text.replace(" ", "  ")).save(folder / f"{index}.png")
    (folder / "labels.tsv").write_text("".join(f"{index}.png\t{text}\n" for index, text in enumerate(texts)))
    options = ["--alphabet", ALPHABET, "--steps", 50, "--batch", 8, "--lr", 3e-3, "--validation", 0.12]
    assert command("edge.train", "--data", folder, *options).status == 0
    readings = edge.Reader("runs/model.last.pth").read([folder / f"{index}.png" for index in range(len(texts))])
    assert sum(text == wanted for (text, _), wanted in zip(readings, texts, strict=True)) >= 5


def test_upside_down_samples_are_turned_whole_and_have_no_text(crops, tmp_path):
    config = TrainingConfig(data=[crops, write_numbers(tmp_path / "lines", 8, repeats=4)], validation=0, steps=1)
    upright, mixed = (sampler_of(replace(config, upside_down=share)).batch(48) for share in (0, 0.5))
    kinds = []
    for index, rows in enumerate(torch.arange(len(mixed.lr)).split(mixed.windows)):
        kinds.append(is_turned := not torch.equal(mixed.hr[rows], upright.hr[rows]))
        for given, shown in (upright.lr[rows], mixed.lr[rows]), (upright.hr[rows], mixed.hr[rows]):
            assert torch.equal(shown, given.flip(2, 3) if is_turned else given)
        assert (mixed.classes[index] > 0).sum() == (0 if is_turned else (upright.classes[index] > 0).sum())
    assert mixed.is_labelled.all()
    assert 0.2 < sum(kinds) / len(kinds) < 0.8
