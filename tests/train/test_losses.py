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
from edge.train.losses import ctc_loss, guided_losses, loose_classes
from edge.train.objectives import PipelineObjective
from edge.train.sampler import Batch
from edge.train.synthesis.texts import to_classes
from tests.tiny import VARIANTS, tiny_pipeline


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
