import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import edge
from edge.contract import PRINTABLE
from edge.errors import InputError
from edge.train import loop
from edge.train.config import TrainingConfig
from edge.train.guide.guide import Guide, load_guide
from edge.train.guide.strokes import ENGLISH, read_stroke_table
from edge.train.losses import ctc_loss, guided_losses, loose_classes
from edge.train.objectives import PipelineObjective
from edge.train.real_data import validation_indices
from edge.train.run_files import RunFiles
from edge.train.sampler import Batch
from edge.train.start import with_alphabet
from edge.train.synthesis import degradation
from edge.train.synthesis.glyphs import draw_glyphs
from edge.train.synthesis.rendering import render
from edge.train.synthesis.texts import MAX_LENGTH, make_texts, to_classes
from tests.helpers import RELEASED, WORDS, assert_refused, python, word_image, write_numbers
from tests.tiny import VARIANTS, tiny_pipeline

SHORT = ["--steps", 2, "--batch", 4, "--validation", 0.34]


@pytest.fixture(autouse=True)
def only_pillows_font(monkeypatch):
    monkeypatch.setattr("edge.train.synthesis.glyphs.SYSTEM_FOLDERS", ())
    monkeypatch.setattr("edge.train.loop.SYNTHETIC_VALIDATION", 8)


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


@given(st.integers(0, 20_000), st.floats(0, 0.5))
def test_validation_is_a_few_blocks_of_neighbours(count, share):
    held = validation_indices(count, share)
    assert len(held) == min(round(count * share), 300)
    assert all(0 <= index < count for index in held)
    assert sum(index - 1 not in held for index in held) <= 5


def test_loose_labels_forgive_case_and_punctuation_and_empty_ones_do_not_count():
    alphabet = "abAB."
    logits = 30 * F.one_hot(torch.tensor([[3, 5, 2, 0]]), 6).float()  # A.b

    def loss(text, is_loose):
        return ctc_loss(
            logits, torch.tensor(to_classes([text], alphabet, 4)), torch.tensor([is_loose]), loose_classes(alphabet)
        )

    assert max(loss("A.b", False), loss("aB", True), loss("", False)) < 1e-3
    assert min(loss("aB", False), loss("ba", True)) > 5


def test_stroke_tables(tmp_path):
    assert (len(ENGLISH), ENGLISH["A"], ENGLISH["b"], ENGLISH["z"], ENGLISH["8"]) == (62, "341", "28", "131", "8989")
    (table := tmp_path / "t.txt").write_bytes("中 | 2512\r\n가 | 521\r\n$ 0".encode())
    guide = Guide.untrained("small", "strokes", "中A$", table)
    assert guide.targets(torch.tensor([[1, 3, 2], [2, 0, 0]])).tolist() == [
        [2, 5, 1, 2, 3, 4, 1, 0],
        [3, 4, 1, 0, 0, 0, 0, 0],
    ]
    table.write_text("中:口 丨")
    with pytest.raises(InputError, match="line 1"):
        read_stroke_table(table)


@pytest.mark.parametrize(("layout", "units"), [("char_recognizer", "characters"), ("stroke_recognizer", "strokes")])
def test_the_authors_guides_load(shared, tmp_path, layout, units):
    shapes = json.loads((shared / f"upstream/layouts/{layout}.json").read_text())
    torch.save(
        {f"module.{name}": torch.full((), 0.01).expand(shape) for name, shape in shapes.items()}, tmp_path / "g.pth"
    )
    guide = load_guide(tmp_path / "g.pth", PRINTABLE, None).eval()
    assert guide.units == units
    live = [name for name in shapes if not any(dead in name for dead in ("compress_attention", "pe.pe"))]
    assert len(guide.network.state_dict()) == len(live)
    assert guide(torch.rand(1, 3, 32, 128), torch.tensor([[1, 2, 0]]))[1].shape == (1, 16, 3, 256)


@pytest.mark.parametrize(("units", "weights"), [("characters", {"position": 10}), ("strokes", {"stroke": 50})])
def test_the_guided_losses_have_the_papers_weights(units, weights):
    guide, classes = Guide.untrained("small", units, PRINTABLE).eval(), torch.tensor([[11, 12, 0], [40, 0, 0]])
    sr, hr = torch.rand(2, 2, 3, 32, 128)
    distance = F.l1_loss(*(guide(image, guide.targets(classes))[1] for image in (sr, hr)))
    for name, weight in weights.items():
        torch.testing.assert_close(guided_losses(guide, sr, hr, classes)[name], weight * distance)
        assert guided_losses(guide, hr, hr, classes)[name] == 0


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_architecture_learns_from_a_guide_and_a_frozen_crnn_which_stay_as_they_are(variant):
    model = tiny_pipeline(**VARIANTS[variant])
    objective = PipelineObjective(
        model, TrainingConfig(ctc="frozen"), Guide.untrained("small", "strokes", model.alphabet)
    ).train()
    frozen = {
        name: tensor.clone() for name, tensor in objective.state_dict().items() if not name.startswith("network.sr.")
    }
    batch = Batch(
        torch.rand(2, 3, 16, 64),
        torch.rand(2, 3, 32, 128),
        torch.tensor([[11, 12], [3, 0]]),
        torch.zeros(2, dtype=bool),
        2,
    )
    losses = objective(batch)
    assert set(losses) == {"pixel", "stroke", "ctc"}
    (losses["stroke"] + losses["ctc"]).backward()
    assert {name for name, p in objective.named_parameters() if p.grad is not None} == {
        f"network.sr.{name}" for name, _ in model.sr.named_parameters()
    }
    assert all(torch.equal(objective.state_dict()[name], tensor) for name, tensor in frozen.items())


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
    history = loop.train(config).history
    assert history[-1]["ctc loss"] < history[1]["ctc loss"]
    assert history[-1]["pixel loss"] < history[1]["pixel loss"]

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
