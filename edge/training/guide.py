"""A Transformer recognizer and the tokens that it reads: characters, or strokes. No artifact holds it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge.contract import ALPHANUMERIC
from edge.data.texts import packed
from edge.errors import InputError
from edge.models.resize import to_grey
from edge.models.transformer import SIZES, TransformerConfig, TransformerRecognizer
from edge.training.strokes import ENGLISH, read_stroke_table
from edge.weights import fill, read_torch_file, state_dict_in

FORMAT = "estisr-edge guide"
VERSION = 1
CLASSES = {"characters": len(ALPHANUMERIC) + 1, "strokes": 10}


class Guide(nn.Module):
    def __init__(self, config: TransformerConfig, units: str, alphabet: str, stroke_table: Path | None = None) -> None:
        super().__init__()
        self.units = units
        self.network = TransformerRecognizer(config, CLASSES[units])
        if units == "characters":
            spellings = [
                [ALPHANUMERIC.index(c) + 1 for c in character.lower() if c in ALPHANUMERIC] for character in alphabet
            ]
        else:
            table = ENGLISH | (read_stroke_table(stroke_table) if stroke_table else {})
            spellings = [list(map(int, table.get(character, ""))) for character in alphabet]
        if not (longest := max(map(len, spellings))):
            raise InputError(f"the guide's {units} cover none of the alphabet. Use strokes, with a --stroke-table.")
        rows = [spelling + [0] * (longest - len(spelling)) for spelling in [[], *spellings]]
        self.spellings = nn.Buffer(torch.tensor(rows), persistent=False)

    def targets(self, classes: Tensor) -> Tensor:
        """CTC labels -> the guide's tokens, each row ending in at least one 0."""
        tokens = self.spellings[classes].flatten(1)
        return F.pad(packed(tokens)[:, : int((tokens > 0).sum(1).max())], (0, 1))

    def forward(self, image: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(to_grey(image), targets)

    def pack(self) -> dict[str, Any]:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        return {
            "format": FORMAT,
            "version": VERSION,
            "config": asdict(self.network.config),
            "units": self.units,
            "weights": weights,
        }


def spelt(targets: Tensor) -> Tensor:
    """Which tokens count: the text's and the one that ends it, in samples that have a text."""
    return (F.pad(targets, (1, -1), value=1) > 0) & (targets[:, :1] > 0)


def content_loss(logits: Tensor, targets: Tensor) -> Tensor:
    counted = spelt(targets)
    return (F.cross_entropy(logits.float().mT, targets, reduction="none") * counted).sum() / counted.sum().clamp(min=1)


def load_guide(path: Path, alphabet: str, stroke_table: Path | None) -> Guide:
    """From `edge.train --pretrain-guide`, or one of the authors' two pretrain_transformer files."""
    content = read_torch_file(path)
    if content.get("format") == FORMAT:
        if content["version"] != VERSION:
            raise InputError(f"{path} is in guide format {content['version']}, not {VERSION}. Upgrade estisr-edge.")
        guide = Guide(TransformerConfig(**content["config"]), content["units"], alphabet, stroke_table)
        fill(guide.network, content["weights"], path)
        return guide
    weights = state_dict_in(content)
    if "encoder.cnn.conv1.weight" not in weights:
        raise InputError(f"{path} is not a Transformer recognizer. Make one with --pretrain-guide.")
    suffix = "_with_upperword" if "embedding_word_with_upperword.lut.weight" in weights else ""
    guide = Guide(SIZES["authors"], "strokes" if suffix else "characters", alphabet, stroke_table)
    theirs = {
        "encoder": "encoder.cnn",
        "embedding": f"embedding_word{suffix}.lut",
        "generator": f"generator_word{suffix}.proj",
    }
    parts = (name.split(".", 1) for name in guide.network.state_dict())
    names = {f"{head}.{rest}": f"{theirs.get(head, head)}.{rest}" for head, rest in parts}
    fill(guide.network, weights, path, names, dead=[r"pe\.pe", r"decoder\.\w+\.compress_attention_linear\.\w+"])
    return guide
