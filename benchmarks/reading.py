"""What a model reads of the blocks that training holds out, beside PP-OCR, and how far its confidence can be trusted.

example:
  python -m benchmarks.reading artifacts/mobile-int8.pte --data words/iiit5k --caseless-data lines/sroie
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL.Image import Image
from rapidocr import RapidOCR
from rich.table import Table
from torch.nn import functional as F

from edge import metrics
from edge.data.samples import Sample, open_entries
from edge.read.crops import read_crops
from edge.runtimes import open_model
from edge.train.config import TrainingConfig
from edge.train.real_data import open_splits
from edge.ui import cli
from edge.ui.terminal import show, track

THRESHOLDS = (0, 0.5, 0.7, 0.9, 0.97)


def plainly_resized(image: Image) -> Sample:
    """As an app does it that takes no care: bilinear, without antialiasing."""
    sample, pixels = Sample.of("", image), torch.tensor(np.asarray(image)).permute(2, 0, 1)[None].float()
    return replace(
        sample, image=F.interpolate(pixels, sample.image.shape[1:], mode="bilinear")[0].round().byte().numpy()
    )


def accuracy(texts: Iterable[str], labels: list[str]) -> float:
    return fmean(metrics.is_correct(text, label, "") for text, label in zip(texts, labels, strict=True))


def confidence_table(confidences: np.ndarray, right: np.ndarray) -> dict[str, dict[str, float]]:
    kept = {f"{threshold:g}": confidences >= threshold for threshold in THRESHOLDS}
    return {name: {"kept": mask.mean(), "right": right[mask].mean()} for name, mask in kept.items() if mask.any()}


def main(args: argparse.Namespace) -> object:
    runtime, pp_ocr = open_model(args.model), RapidOCR(params={"Global.log_level": "critical"})
    config = TrainingConfig(data=args.data, caseless_data=args.caseless_data, loose_data=args.loose_data)
    sets, confidences, right, is_line = {}, list[float](), list[bool](), list[bool]()
    for name, split in track(list(open_splits(config).items()), "Reading"):
        opened = [row for row in open_entries(split.held_out(config.validation), []) if row[0].label]
        labels, images = [entry.label or "" for entry, _, _ in opened], [image for _, image, _ in opened]
        forms = {
            "ours": [Sample.of("", image) for image in images],
            "plain bilinear": list(map(plainly_resized, images)),
            "upside down": [Sample.of("", image.rotate(180)) for image in images],
            "on its side": [Sample.of("", image.rotate(90, expand=True)) for image in images],
        }
        readings = {form: [crop.reading for crop in read_crops(runtime, samples)] for form, samples in forms.items()}
        theirs = [pp_ocr(np.asarray(image)[..., ::-1].copy(), use_det=False, use_cls=False).txts[0] for image in images]
        figures = {form: accuracy((text for text, _ in found), labels) for form, found in readings.items()}
        sets[name] = {"samples": len(labels), **figures, "PP-OCR": accuracy(theirs, labels)}
        for (text, confidence), label, sample in zip(readings["ours"], labels, forms["ours"], strict=True):
            wanted = metrics.expected_text(label, runtime.metadata.alphabet)
            right.append(split.labelling.fold(text) == split.labelling.fold(wanted))
            confidences.append(confidence)
            is_line.append(sample.window_count > 1)

    table = Table("set", *next(iter(sets.values())), caption="Letters and digits, whatever their case")
    for name, row in sets.items():
        table.add_row(name, *(f"{value}" if column == "samples" else f"{value:.1%}" for column, value in row.items()))
    show(table)
    calibration = {}
    for kind, mask in ("words", ~np.array(is_line)), ("lines", np.array(is_line)):
        if mask.any():
            sureness, hits = np.array(confidences)[mask], np.array(right)[mask]
            error, rows = metrics.calibration_error(sureness.tolist(), hits.tolist()), confidence_table(sureness, hits)
            calibration[kind] = {"error": error, "thresholds": rows}
            table = Table(
                "confidence from", "kept", "exact", caption=f"{mask.sum()} {kind}: calibration error {error:.3f}"
            )
            for threshold, shares in rows.items():
                table.add_row(threshold, *(f"{share:.1%}" for share in shares.values()))
            show(table)
    return {"sets": sets, "calibration": calibration}


if __name__ == "__main__":
    command = cli.parser("benchmarks.reading", __doc__)
    command.add_argument("model", nargs="?", type=Path, metavar="MODEL", help="default: the bundled model")
    for option in "--data", "--caseless-data", "--loose-data":
        command.add_argument(option, type=Path, nargs="+", default=[], help="as it was given to edge.train")
    cli.run(command, main)
