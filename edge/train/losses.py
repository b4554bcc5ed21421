"""The losses that train the pipeline."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from edge.data.windows import join_logits
from edge.train.guide.guide import Guide, content_loss
from edge.train.label_checks import Labelling
from edge.train.sampler import Batch
from edge.train.synthesis.texts import blanks_last

# The papers' weights, beside a pixel loss of weight 1.
POSITION_WEIGHT, CONTENT_WEIGHT, STROKE_WEIGHT = 10, 0.0005, 50


def guided_losses(guide: Guide, sr: Tensor, hr: Tensor, classes: Tensor) -> dict[str, Tensor]:
    """The text-focused terms from a character guide, or the Stroke-Focused Module's from a stroke guide."""
    targets = guide.targets(classes)
    with torch.no_grad():
        _, wanted_maps = guide(hr, targets)
    logits, maps = guide(sr, targets)
    distance = F.l1_loss(maps, wanted_maps)
    if guide.units == "strokes":
        return {"stroke": STROKE_WEIGHT * distance}
    return {"position": POSITION_WEIGHT * distance, "content": CONTENT_WEIGHT * content_loss(logits, targets)}


def class_maps(alphabet: str) -> Tensor:
    """For each `Labelling`, what each CTC class counts as: itself, its small letter, or the blank."""

    def counted_as(character: str, labelling: Labelling) -> int:
        folded = labelling.fold(character)
        return alphabet.index(folded if folded in set(alphabet) else character) + 1 if folded else 0

    return torch.tensor([[0, *(counted_as(c, labelling) for c in alphabet)] for labelling in Labelling])


def _joined_steps(windows: list[int], steps_a_window: int) -> tuple[Tensor, Tensor]:
    """Which of all the windows' steps make up each sample's line, padded with its first, and how many they are."""
    every = torch.arange(max(windows) * steps_a_window).view(-1, steps_a_window)
    by_count = [join_logits(every[:count]) for count in range(1, len(every) + 1)]
    counts = torch.tensor(windows)
    starts = (counts.cumsum(0) - counts) * steps_a_window
    lengths = torch.tensor([len(steps) for steps in by_count])
    return pad_sequence(by_count, batch_first=True)[counts - 1] + starts[:, None], lengths[counts - 1]


def ctc_loss(window_logits: Tensor, batch: Batch, maps: Tensor) -> Tensor:
    """Mean loss a character, over each sample's joined windows. `maps` is from `class_maps`."""
    rows, steps = _joined_steps(batch.windows, window_logits.shape[1])
    logits = window_logits.float().flatten(0, 1).index_select(0, rows.flatten().to(window_logits.device))
    logits, maps = logits.unflatten(0, rows.shape), maps[batch.labellings]
    pooled = torch.zeros_like(logits).scatter_add(2, maps[:, None].expand_as(logits), logits.softmax(2))
    logits = torch.where(batch.labellings[:, None, None] == Labelling.EXACT, logits, (pooled + 1e-20).log())
    classes = blanks_last(maps.gather(1, batch.classes))
    lengths = (classes > 0).sum(1)
    losses = F.ctc_loss(
        logits.log_softmax(2).transpose(0, 1), classes, steps, lengths, reduction="none", zero_infinity=True
    )
    return (losses * batch.is_labelled).sum() / lengths.sum().clamp(min=1)
