"""The papers' central claim at small scale: does a text- or stroke-focused loss help a frozen recognizer to read?

Trains a CRNN and two Transformer guides on sharp text, then ESTISR once with each loss, all for the same time.
The same command resumes.

example:
  python -m benchmarks.losses --data textzoom/train2 --test textzoom/test --words words.txt
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.table import Table

from edge.errors import InputError
from edge.ui import cli, options
from edge.ui.terminal import cell, say, show

GUIDES = {"pixel": None, "text-focused": "characters", "stroke-focused": "strokes"}


def main(args: argparse.Namespace) -> object:
    from edge.data.datasets import open_data
    from edge.evaluate.evaluation import evaluate
    from edge.runtimes import open_model

    test = open_data(args.test) if args.test else None
    shared = ["--data", *args.data, "--steps", 10**6, "--batch", args.batch, "--synthetic", 0.75]
    shared += [*(["--words", args.words] if args.words else []), *(["--fonts", args.fonts] if args.fonts else [])]

    def model(name: str) -> Path:
        return (
            args.output / f"{name}.last.pth"
        )  # not the best: validation on blurry text says nothing of a sharp reader

    def train(name: str, options: list[object]) -> None:
        if not (done := args.output / f"{name}.json").exists():
            say(f"Training {name}")
            words = [sys.executable, "-m", "edge.train", *shared, *options, "--output", args.output / f"{name}.pth"]
            run = subprocess.run([*map(str, words), f"--json={done}"], capture_output=True, text=True, check=False)
            if run.returncode:
                raise InputError(f"training {name} failed: {run.stderr[-500:]}")

    pretraining: dict[str, list[object]] = {"recognizer": ["--preset", "mobile-no-sr", "--sharp"]}
    pretraining |= {units: ["--pretrain-guide", units] for units in GUIDES.values() if units}
    frozen = ["--preset", "mobile", "--recognizer", model("recognizer"), "--ctc", "off", "--minutes", args.minutes]
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(train, pretraining, [[*o, "--minutes", args.pretraining_minutes] for o in pretraining.values()]))
        losses = [
            [*frozen, "--loss", loss, *(["--guide", model(units)] if units else [])] for loss, units in GUIDES.items()
        ]
        list(pool.map(train, GUIDES, losses))
    if test is None:
        return {}
    rows = {"bicubic": model("recognizer")} | {loss: model(loss) for loss in GUIDES}
    results = {name: evaluate(open_model(path), test) for name, path in rows.items()}
    table = Table("input to the frozen recognizer", *test, "average", "PSNR dB", "SSIM")
    for name, result in results.items():
        accuracies = [cell(scores.accuracy, ".1%") for scores in (*result.splits.values(), result.average)]
        table.add_row(name, *accuracies, cell(result.average.psnr, ".2f"), cell(result.average.ssim, ".4f"))
    show(table)
    return results


if __name__ == "__main__":
    command = cli.parser("benchmarks.losses", __doc__)
    add = command.add_argument
    add("--data", type=Path, nargs="+", required=True, help="the training sets")
    add("--test", type=Path, metavar="DATA", help="the set to report on; without it, only train")
    add("--words", type=Path, metavar="FILE", help="as for edge.train")
    add("--fonts", type=Path, metavar="DIR", help="as for edge.train")
    add("--minutes", type=options.positive_float, default=20, help="for each loss (default: %(default)s)")
    add(
        "--pretraining-minutes",
        type=options.positive_float,
        default=15,
        help="for each recognizer (default: %(default)s)",
    )
    add("--batch", type=options.positive_int, default=32, help="default: %(default)s")
    add("--jobs", type=options.positive_int, default=1, help="runs side by side; 3 suits a GPU (default: %(default)s)")
    add("--output", type=Path, default=Path("runs/losses"), metavar="DIR", help="default: %(default)s")
    cli.run(command, main)
