"""Whole training runs."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import edge
from edge.train import loop
from edge.train.config import TrainingConfig
from edge.train.objectives import PipelineObjective
from edge.train.real_data import load_real_data, validation_indices
from edge.train.run_files import RunFiles
from edge.train.sampler import BatchSampler
from edge.train.start import with_alphabet
from tests.helpers import RELEASED, WORDS, assert_refused, python, word_image, write_numbers

SHORT = ["--steps", 2, "--batch", 4, "--validation", 0.34]


@given(st.integers(0, 20_000), st.floats(0, 0.5))
def test_validation_is_a_few_blocks_of_neighbours(count, share):
    held = validation_indices(count, share)
    assert len(held) == min(round(count * share), 300)
    assert all(0 <= index < count for index in held)
    assert sum(index - 1 not in held for index in held) <= 5


def test_a_new_alphabet_keeps_what_the_model_knows(crops):
    model = with_alphabet(edge.load(), "é$.0123456789")
    assert [text for text, _ in edge.Reader(model).read([crops / "2.png", crops / "5.png"])] == ["2.50", "$19"]


def test_one_command_fine_tunes_on_a_folder_with_its_own_alphabet(command, crops, tmp_path):
    alphabet = "".join(sorted(set("".join(WORDS)))) + "é"
    assert_refused(command("edge.train", "--data", crops, "--alphabet", "中文", *SHORT), "--alphabet")
    assert command("edge.train", "--data", crops, "--alphabet", alphabet, *SHORT).status == 0
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["model.html", "model.last.pth", "model.pth"]
    assert edge.load("runs/model.last.pth").alphabet == alphabet
    assert edge.Reader("runs/model.pth").read([crops / "0.png"])[0].text == "Coffee"
    assert_refused(command("edge.train", "--data", crops, *SHORT), "a run with another alphabet")


def test_training_never_replaces_a_checkpoint_that_is_not_its_own(command, tiny_checkpoint):
    assert_refused(command("edge.train", tiny_checkpoint, "--output", tiny_checkpoint), "this run's inputs")
    assert_refused(command("edge.train", "--output", tiny_checkpoint), "exists")


@pytest.mark.parametrize(("loss", "units"), [("text-focused", "characters"), ("stroke-focused", "strokes")])
def test_a_guide_is_pretrained_and_then_guides_without_reaching_the_checkpoint(command, tiny_checkpoint, loss, units):
    assert_refused(command("edge.train", tiny_checkpoint, "--loss", loss), f"--pretrain-guide {units}")
    assert command("edge.train", "--pretrain-guide", units, "--output", "g.pth", *SHORT).status == 0
    options = ["--loss", loss, "--guide", "g.pth", "--ctc", "off", "--degradation", "repeated-blur"]
    assert command("edge.train", tiny_checkpoint, *options, *SHORT).status == 0
    assert torch.load("runs/model.pth")["weights"].keys() == torch.load(tiny_checkpoint)["weights"].keys()


def test_the_papers_switches_reach_the_model(command):
    assert (
        command("edge.train", "--preset", "mobile", "--expansion", 0, "--plain-attention", "--denoise", *SHORT).status
        == 0
    )
    config = edge.load("runs/model.pth").sr.config
    assert (config.expansion, config.shrinking, config.denoise) == (0, False, True)


def test_training_learns_and_resumes_exactly(tiny_checkpoint, tmp_path, monkeypatch):
    config = TrainingConfig(tmp_path / "whole.pth", tiny_checkpoint, steps=12, batch=4, validate_every=4, lr=5e-3)
    loop.train(config)
    models = [edge.load(path) for path in (tiny_checkpoint, tmp_path / "whole.last.pth")]
    alphabet = models[0].alphabet
    batch = BatchSampler(config, load_real_data(config, alphabet), alphabet, torch.device("cpu")).batch(32)
    before, after = (PipelineObjective(model, config, None).train()(batch) for model in models)
    assert (after["ctc"] < before["ctc"], after["pixel"] < before["pixel"]) == (True, True)

    def killed_at_step_7(seed, step=0, *more, seed_for=loop.seed_for):
        if step == 7:
            raise KeyboardInterrupt
        seed_for(seed, step, *more) if more else seed_for(seed)

    config = replace(config, output=tmp_path / "cut.pth")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "seed_for", killed_at_step_7)
        loop.train(config)
    loop.train(config)
    for suffix in "pth", "last.pth":
        assert (
            edge.load(tmp_path / f"cut.{suffix}").fingerprint() == edge.load(tmp_path / f"whole.{suffix}").fingerprint()
        )


def test_two_processes_train_one_model(tiny_checkpoint, crops, tmp_path):
    (tmp_path / "check.py").write_text(
        "import os, sys; from pathlib import Path; from edge.train import loop, start\n"
        "made = []; loop.objective_for = lambda *a: made.append(start.objective_for(*a)) or made[0]\n"
        "short = dict(synthetic=0, validation=0.3, steps=3, batch=2)\n"
        "loop.train(loop.TrainingConfig(checkpoint=Path(sys.argv[1]), data=[Path('crops')], **short))\n"
        "Path('rank' + os.environ['RANK']).write_text(str(made[0].network.sr.stem[0].bias.tolist()))\n"
    )
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    done = python(*torchrun, "check.py", tiny_checkpoint, cwd=tmp_path, GLOO_SOCKET_IFNAME="lo")
    assert done.returncode == 0, done.stderr
    trained, untrained = (
        str(edge.load(path).sr.stem[0].bias.tolist()) for path in (tmp_path / "runs/model.last.pth", tiny_checkpoint)
    )
    assert (tmp_path / "rank0").read_text() == (tmp_path / "rank1").read_text() == trained != untrained


DIGITS = RELEASED / "digits.pth"


def test_a_run_that_only_harms_keeps_the_start_and_says_so(command, tmp_path):
    numbers = write_numbers(tmp_path / "numbers", 30)
    result = command("edge.train", DIGITS, "--data", numbers, "--steps", 3, "--batch", 4, "--lr", 3, "--json", "r.json")
    assert result.status == 0, result.err
    assert "On 3 validation samples: exact text 100.0% before, 100.0% after" in result.out
    assert "No step did as well" in result.out
    assert [(row["step"], row["exact"] == 1) for row in json.loads((tmp_path / "r.json").read_text())["history"]] == [
        (0, True),
        (3, False),
    ]
    assert edge.load("runs/model.pth").fingerprint() == edge.load(DIGITS).fingerprint()
    page = (tmp_path / "runs/model.html").read_text()
    assert ('stroke-linecap="round"' in page, ">0.75<" in page) == (
        True,
        True,
    )  # a lone loss is a dot; accuracy is 0 to 1


def test_validation_counts_punctuation(command, crops, tmp_path):
    (crops / "labels.tsv").write_text("".join(f"{i}.png\t{word}.\n" for i, word in enumerate(WORDS)))
    assert command("edge.train", "--data", crops, *SHORT, "--json", "r.json").status == 0
    before = json.loads((tmp_path / "r.json").read_text())["before"]
    assert (before["accuracy"], before["exact"]) == (1, 0)


def test_only_the_same_run_on_the_same_inputs_resumes(command, tmp_path):
    numbers, start = write_numbers(tmp_path / "numbers", 6), shutil.copy(DIGITS, "start.pth")
    arguments = ["edge.train", start, "--data", numbers, *SHORT, "--output"]
    for output in "m-v1.1", "m-v1.2":
        assert "Resuming" not in command(*arguments, output).err
        assert edge.load(output).alphabet == "0123456789"
    assert "already finished" in command(*arguments, "m-v1.1").err
    (tmp_path / "m-v1.2").unlink()
    assert_refused(command(*arguments, "m-v1.2"), "is gone")
    word_image("999").save(numbers / "0.png")
    assert_refused(command(*arguments, "m-v1.1"), "the data changed", "give m-v1.1 as the checkpoint")
    assert command("edge.train", "m-v1.1", "--data", numbers, *SHORT, "--output", "next").status == 0
    shutil.copy("next.last.pth", start)
    assert_refused(command(*arguments, "m-v1.1"), "the starting model changed")


def test_one_run_owns_an_output(command, tmp_path):
    with RunFiles(tmp_path / "m.pth").claimed():
        assert_refused(command("edge.train", DIGITS, "--output", "m.pth", *SHORT), "another run")
    assert command("edge.train", DIGITS, "--output", "m.pth", *SHORT).status == 0


def test_what_labels_lose_is_said_and_no_usable_label_is_refused(command, tmp_path):
    labels = write_numbers(tmp_path / "numbers", 9) / "labels.tsv"
    labels.write_text(labels.read_text().replace("\t", "\t€ "))
    result = command("edge.train", DIGITS, "--data", "numbers", *SHORT)
    assert (result.status, "'€' from 6" in result.err, "' ' from 6" in result.err) == (0, True, True)
    labels.unlink()
    arguments = ["edge.train", DIGITS, "--data", "numbers", *SHORT, "--output", "sr.pth"]
    assert_refused(command(*arguments), "no image has a label", "--ctc off")
    assert "PSNR" in command(*arguments, "--ctc", "off").out


def test_labels_of_other_images_stop_the_run(command, tmp_path):
    labels = write_numbers(tmp_path / "numbers", 20) / "labels.tsv"
    labels.write_text("".join(f"{index}.png\t{index}\n" for index in range(20)))
    assert_refused(command("edge.train", DIGITS, "--data", "numbers", *SHORT), "matches 0 of", "--trust-labels")
    assert not list((tmp_path / "runs").iterdir())
    assert command("edge.train", DIGITS, "--data", "numbers", *SHORT, "--trust-labels").status == 0


def test_fine_tuning_has_its_own_defaults_and_a_given_option_wins(command, tmp_path):
    arguments = ["edge.train", DIGITS, "--data", write_numbers(tmp_path / "numbers", 10), "--steps", 1]

    def settings(output, *more):
        assert command(*arguments, "--output", f"{output}.pth", *more).status == 0
        stored = torch.load(f"{output}.last.pth")["training"]["plan"]
        return [stored[name] for name in ("freeze_sr", "synthetic", "degradation", "batch")]

    assert settings("a") == [True, 0, "bicubic", 32]
    assert torch.equal(*(edge.load(path).sr.stem[0].weight for path in ("a.last.pth", DIGITS)))
    assert settings("b", "--no-freeze-sr", "--batch", 2) == [False, 0, "bicubic", 2]
    assert settings("c", "--ctc", "frozen", "--batch", 2) == [False, 0.5, "camera", 2]
