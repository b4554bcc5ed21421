"""What a model reads beside PP-OCR, and how far its confidence can be trusted on the blocks that training holds out.

example:
  python -m benchmarks.reading artifacts/mobile-int8.pte --data words/iiit5k --test words-test
"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL.Image import Image
from rapidocr import RapidOCR
from rich.table import Table
from torch.nn import functional as F

from benchmarks.plates import render_plates
from edge import metrics
from edge.data.datasets import open_data
from edge.data.samples import Entry, Sample, open_entries
from edge.read.crops import read_crops
from edge.runtimes import Runtime, default_threads, open_model
from edge.train.config import TrainingConfig
from edge.train.label_checks import Labelling
from edge.train.real_data import open_splits
from edge.ui import cli
from edge.ui.terminal import cell, show, track

THRESHOLDS = (0, 0.5, 0.7, 0.9, 0.97)
CHANCE_DRAWS = 200


def plainly_resized(image: Image) -> Sample:
    """As an app does it that takes no care: bilinear, without antialiasing."""
    sample, pixels = Sample.of("", image), torch.tensor(np.asarray(image)).permute(2, 0, 1)[None].float()
    return replace(
        sample, image=F.interpolate(pixels, sample.image.shape[1:], mode="bilinear")[0].round().byte().numpy()
    )


def share_right(texts: Iterable[str], labels: list[str], fold: Callable[[str], str] = metrics.normalized) -> float:
    return fmean(fold(text) == fold(label) for text, label in zip(texts, labels, strict=True))


def confidence_table(confidences: np.ndarray, right: np.ndarray) -> dict[str, dict[str, float]]:
    kept = {f"{threshold:g}": confidences >= threshold for threshold in THRESHOLDS}
    return {name: {"kept": mask.mean(), "right": right[mask].mean()} for name, mask in kept.items() if mask.any()}


@dataclass
class Scorer:
    runtime: Runtime
    pp_ocr: RapidOCR
    outcomes: dict[str, list[tuple[float, bool]]] = field(default_factory=lambda: {"words": [], "lines": []})

    def texts(self, samples: Iterable[Sample]) -> list[str]:
        return [crop.reading.text for crop in read_crops(self.runtime, samples)]

    def score(self, entries: Sequence[Entry], labelling: Labelling, is_test: bool) -> dict[str, float]:
        """A set that has no labels at all is one of pictures without text."""
        opened = list(open_entries([entry for entry in entries if entry.label] or entries, []))
        labels, images = [entry.label or "" for entry, _, _ in opened], [image for _, image, _ in opened]
        crops = list(read_crops(self.runtime, (Sample.of("", image, twin) for _, image, twin in opened)))
        ours = [crop.reading.text for crop in crops]
        theirs = [self.pp_ocr(np.asarray(i)[..., ::-1].copy(), use_det=False, use_cls=False).txts[0] for i in images]
        row = {
            "crops": len(labels),
            "ours": share_right(ours, labels),
            "PP-OCR": share_right(theirs, labels),
            "ours, exact": share_right(ours, labels, labelling.fold),
            "PP-OCR, exact": share_right(map(str.strip, theirs), labels, labelling.fold),
            "plain bilinear": share_right(self.texts(map(plainly_resized, images)), labels),
        }
        if not is_test:
            for name, angle in ("upside down", 180), ("on its side", 90):
                row[name] = share_right(self.texts(Sample.of("", i.rotate(angle, expand=True)) for i in images), labels)
            for (sample, (text, confidence), _), label in zip(crops, labels, strict=True):
                kind = "lines" if sample.window_count > 1 else "words"
                self.outcomes[kind].append(
                    (confidence, labelling.is_exact(text, label, self.runtime.metadata.alphabet))
                )
        return row


def calibration(kind: str, outcomes: list[tuple[float, bool]]) -> dict[str, object]:
    confidences, right = map(np.array, zip(*outcomes, strict=True))
    error, rows = metrics.calibration_error(confidences.tolist(), right.tolist()), confidence_table(confidences, right)
    # Few samples show an error even where every confidence is true.
    draws = np.random.default_rng(0).random((CHANCE_DRAWS, len(right))) < confidences
    by_chance = fmean(metrics.calibration_error(confidences.tolist(), draw) for draw in draws)
    caption = f"{len(right)} {kind}: calibration error {error:.3f}, and {by_chance:.3f} by chance alone"
    table = Table("confidence from", "kept", "exact", caption=caption)
    for threshold, shares in rows.items():
        table.add_row(threshold, *(f"{share:.1%}" for share in shares.values()))
    show(table)
    return {"error": error, "by_chance": by_chance, "thresholds": rows}


def main(args: argparse.Namespace) -> object:
    scorer = Scorer(
        open_model(args.model, default_threads(args.model)), RapidOCR(params={"Global.log_level": "critical"})
    )
    config = TrainingConfig(data=args.data, caseless_data=args.caseless_data, loose_data=args.loose_data)
    sets = {
        name: scorer.score(split.held_out(config.validation), split.labelling, False)
        for name, split in track(list(open_splits(config).items()), "Validating")
    }
    tests = {f"{path.name}/{name}": entries for path in args.test for name, entries in open_data(path).items()}
    if args.plates:
        tests["rendered plates"] = render_plates(args.plates)
    sets |= {name: scorer.score(entries, Labelling.EXACT, True) for name, entries in track(tests.items(), "Testing")}

    columns = list(max(sets.values(), key=len, default=["crops"]))
    table = Table("set", *columns, caption="Letters and digits, whatever their case; exact is as far as labels allow")
    for name, row in sets.items():
        table.add_row(name, str(row["crops"]), *(cell(row.get(column), ".1%") for column in columns[1:]))
    show(table)
    return {
        "sets": sets,
        "calibration": {kind: calibration(kind, rows) for kind, rows in scorer.outcomes.items() if rows},
    }


if __name__ == "__main__":
    command = cli.parser("benchmarks.reading", __doc__)
    command.add_argument("model", nargs="?", type=Path, metavar="MODEL", help="default: the bundled model")
    for option in "--data", "--caseless-data", "--loose-data":
        command.add_argument(option, type=Path, nargs="+", default=[], help="as it was given to edge.train")
    command.add_argument("--test", type=Path, nargs="+", default=[], help="sets to read whole")
    command.add_argument("--plates", type=Path, metavar="FONTS", help="also render number plates, in these fonts")
    cli.run(command, main)
