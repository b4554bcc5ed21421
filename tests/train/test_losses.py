"""The losses and their guides."""

import json

import pytest
import torch
from torch.nn import functional as F

from edge.contract import PRINTABLE
from edge.errors import InputError
from edge.train.config import TrainingConfig
from edge.train.guide.guide import Guide, load_guide
from edge.train.guide.strokes import ENGLISH, read_stroke_table
from edge.train.label_checks import Labelling
from edge.train.losses import class_maps, ctc_loss, guided_losses
from edge.train.objectives import PipelineObjective
from edge.train.sampler import Batch
from edge.train.synthesis.texts import to_classes
from tests.tiny import VARIANTS, tiny_pipeline


def batch_of(texts, alphabet, windows, labelling=Labelling.EXACT, pairs=0):
    return Batch(
        lr=torch.rand(sum(windows), 3, 16, 64),
        hr=torch.rand(sum(windows), 3, 32, 128),
        windows=windows,
        classes=torch.tensor(to_classes([text or "" for text in texts], alphabet, 4)),
        is_labelled=torch.tensor([text is not None for text in texts]),
        labellings=torch.tensor([labelling] * len(texts)),
        pairs=pairs,
    )


def test_each_labelling_forgives_its_own_faults_and_no_others():
    alphabet = "abAB."
    logits = 30 * F.one_hot(torch.tensor([[3, 5, 2] + [0] * 23]), 6).float()  # A.b

    def forgiven(text):
        losses = [ctc_loss(logits, batch_of([text], alphabet, [1], kind), class_maps(alphabet)) for kind in Labelling]
        assert all(loss < 1e-3 or loss > 5 for loss in losses)
        return [kind.name for kind, loss in zip(Labelling, losses, strict=True) if loss < 1e-3]

    assert forgiven("A.b") == forgiven(None) == ["EXACT", "CASELESS", "LOOSE"]
    assert (forgiven("a.B"), forgiven("aB")) == (["CASELESS", "LOOSE"], ["LOOSE"])
    assert forgiven("ba") == forgiven("") == []


def test_a_lines_loss_is_over_its_joined_windows():
    steps = torch.zeros(3, 26, dtype=torch.long)
    steps[0, 5] = steps[1, 10] = steps[2, 10] = 1
    steps[0, -1] = steps[1, 0] = 2  # in the margins of the cut

    def loss(*texts):
        return ctc_loss(30 * F.one_hot(steps, 3).float(), batch_of(texts, "ab", [2, 1]), class_maps("ab"))

    assert loss("aa", "a") < 1e-3 < 5 < min(loss("aba", "a"), loss("a", "aa"))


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
    losses = objective(batch_of(["12", "3"], model.alphabet, [1, 1], pairs=2))
    assert set(losses) == {"pixel", "stroke", "ctc"}
    (losses["stroke"] + losses["ctc"]).backward()
    assert {name for name, p in objective.named_parameters() if p.grad is not None} == {
        f"network.sr.{name}" for name, _ in model.sr.named_parameters()
    }
    assert all(torch.equal(objective.state_dict()[name], tensor) for name, tensor in frozen.items())
