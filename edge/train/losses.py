"""The losses that train the pipeline."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.train.guide.guide import Guide, content_loss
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


def loose_classes(alphabet: str) -> Tensor:
    """What each CTC class becomes when case and punctuation do not count: its small letter, or the blank."""
    small = (c.lower() if c.lower() in set(alphabet) else c for c in alphabet)
    return torch.tensor([0, *(alphabet.index(c) + 1 if c.isalnum() else 0 for c in small)])


def ctc_loss(logits: Tensor, classes: Tensor, loose: Tensor, merged: Tensor) -> Tensor:
    """Mean loss a character. `loose` samples are judged on the classes of `merged`; empty labels do not count."""
    logits = logits.float()
    pooled = torch.zeros_like(logits).index_add(2, merged, logits.softmax(2))
    logits = torch.where(loose[:, None, None], (pooled + 1e-20).log(), logits)
    classes = torch.where(loose[:, None], merged[classes], classes)
    classes = blanks_last(classes)
    lengths = (classes > 0).sum(1)
    steps = torch.full((len(logits),), logits.shape[1])
    losses = F.ctc_loss(
        logits.log_softmax(2).transpose(0, 1), classes, steps, lengths, reduction="none", zero_infinity=True
    )
    return (losses * (lengths > 0)).sum() / lengths.sum().clamp(min=1)
