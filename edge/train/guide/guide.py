"""A Transformer recognizer and the tokens that it reads: characters, or strokes. No artifact holds it."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge.checkpoints.torch_files import read_torch_file
from edge.checkpoints.weights import build_with_weights, check_limits, reading_configuration, state_dict_in
from edge.contract import ALPHANUMERIC, check_version
from edge.errors import InputError
from edge.models.layers.resize import to_grey
from edge.train.guide.strokes import ENGLISH, read_stroke_table
from edge.train.guide.transformer import SIZES, TransformerConfig, TransformerRecognizer
from edge.train.synthesis.texts import blanks_last

FORMAT = "estisr-edge guide"
VERSION = 1
CLASSES = {"characters": len(ALPHANUMERIC) + 1, "strokes": 10}


class Guide(nn.Module):
    def __init__(
        self, network: TransformerRecognizer, units: str, alphabet: str, stroke_table: Path | None = None
    ) -> None:
        super().__init__()
        self.network, self.units, self.alphabet = network, units, alphabet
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

    @classmethod
    def untrained(cls, size: str, units: str, alphabet: str, stroke_table: Path | None = None) -> Guide:
        return cls(TransformerRecognizer(SIZES[size], CLASSES[units]), units, alphabet, stroke_table)

    def targets(self, classes: Tensor) -> Tensor:
        """CTC labels -> the guide's tokens, each row ending in at least one 0."""
        tokens = self.spellings[classes].flatten(1)
        return F.pad(blanks_last(tokens)[:, : int((tokens > 0).sum(1).max())], (0, 1))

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


def counted_tokens(targets: Tensor) -> Tensor:
    """Which tokens count: the text's and the one that ends it, in samples that have a text."""
    return (F.pad(targets, (1, -1), value=1) > 0) & (targets[:, :1] > 0)


def content_loss(logits: Tensor, targets: Tensor) -> Tensor:
    counted = counted_tokens(targets)
    return (F.cross_entropy(logits.float().mT, targets, reduction="none") * counted).sum() / counted.sum().clamp(min=1)


def load_guide(path: Path, alphabet: str, stroke_table: Path | None) -> Guide:
    """From `edge.train --pretrain-guide`, or one of the authors' two pretrain_transformer files."""
    content = read_torch_file(path)
    if content.get("format") == FORMAT:
        check_version(path, "guide", content.get("version"), VERSION)
        with reading_configuration(path):
            check_limits(content["config"])
            config, units = TransformerConfig(**content["config"]), content["units"]
            network = build_with_weights(
                lambda: TransformerRecognizer(config, CLASSES[units]), content["weights"], path
            )
        return Guide(network, units, alphabet, stroke_table)
    weights = state_dict_in(content)
    if "encoder.cnn.conv1.weight" not in weights:
        raise InputError(f"{path} is not a Transformer recognizer. Make one with --pretrain-guide.")
    suffix = "_with_upperword" if "embedding_word_with_upperword.lut.weight" in weights else ""
    units = "strokes" if suffix else "characters"
    theirs = {
        "encoder": "encoder.cnn",
        "embedding": f"embedding_word{suffix}.lut",
        "generator": f"generator_word{suffix}.proj",
    }

    def authors_name(name: str) -> str:
        part, _, rest = name.partition(".")
        return f"{theirs.get(part, part)}.{rest}"

    dead = [r"pe\.pe", r"decoder\.\w+\.compress_attention_linear\.\w+"]
    build = partial(TransformerRecognizer, SIZES["authors"], CLASSES[units])
    return Guide(build_with_weights(build, weights, path, authors_name, dead), units, alphabet, stroke_table)
