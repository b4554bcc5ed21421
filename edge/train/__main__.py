"""Fine-tune a checkpoint (the bundled one by default), or train a preset from scratch.

Writes the best checkpoint to --output, and beside it the last one and a page of curves. The same command resumes.

example:
  python -m edge.train --data my-crops/ --alphabet "0123456789.,$" --output runs/prices.pth
"""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from edge.train.config import ADAPTIVE_OPTIONS, Plan
from edge.train.run_files import RunFiles
from edge.ui import cli


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def main(args: argparse.Namespace) -> object:
    from edge.train.loop import train

    unset = tuple(name for name in ADAPTIVE_OPTIONS if getattr(args, name) is None)
    options = {field.name: getattr(args, field.name) for field in fields(Plan) if field.name not in (*unset, "unset")}
    plan = Plan(**options, unset=unset)
    run = train(plan)
    if run.history:  # under torchrun, only the first process validates
        print(f"{run.summary()}\nThe best checkpoint is {plan.output}")
    return run


if __name__ == "__main__":
    command = cli.parser("edge.train", __doc__)
    command.add_argument("checkpoint", nargs="?", type=Path, metavar="CKPT", help="the model to fine-tune")
    command.add_argument("--output", type=Path, metavar="PATH", help="default: %(default)s")

    add = command.add_argument_group("a new model").add_argument
    add("--preset", help="mobile, mobile-no-sr, paper, tsrn, tbsrn, srresnet or srcnn")
    add("--expansion", type=int, choices=range(7), help="the RIRBs' ratio; 0 is a plain convolution (default: 2)")
    add("--plain-attention", action="store_true", help="softmax attention in place of softmax shrinking")
    add("--denoise", action="store_true", help="the paper's token corruption, in training only")

    add = command.add_argument_group("samples").add_argument
    several: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend"}
    add("--data", metavar="DATA", help="real crops or LR-HR pairs", **several)
    add("--loose-data", metavar="DATA", help="the same, with unreliable case and punctuation", **several)
    add("--fonts", metavar="DIR", help="fonts for synthetic words (default: the system's)", **several)
    add("--words", type=Path, metavar="FILE", help="their vocabulary, commonest first (default: the labels)")
    add("--synthetic", type=share, metavar="SHARE", help="their share of a batch (default: 0.5; in fine-tuning, 0)")
    add(
        "--degradation",
        choices=("camera", "repeated-blur", "bicubic"),
        help="for unpaired crops (default: camera; in fine-tuning, bicubic)",
    )
    add("--trust-labels", action="store_true", help="go on even if the starting model confidently reads other texts")
    add("--sharp", action="store_true", help="train the recognizer on the HR images, as the papers' was")
    add("--validation", type=share, metavar="SHARE", help="held out of each split, up to 300 (default: %(default)s)")

    add = command.add_argument_group("losses").add_argument
    add("--loss", choices=("pixel", "text-focused", "stroke-focused"), help="on the SR image (default: %(default)s)")
    add("--image-weight", type=cli.positive_float, help="its weight beside CTC (default: %(default)s)")
    add("--ctc", choices=("joint", "frozen", "off"), help="the CRNN's own loss; joint trains the CRNN too (default)")
    add(
        "--freeze-sr",
        action=argparse.BooleanOptionalAction,
        help="train the recognizer alone (default: in fine-tuning)",
    )
    add("--guide", type=Path, metavar="FILE", help="the Transformer recognizer of a focused loss")
    add("--stroke-table", type=Path, metavar="FILE", help="strokes of more characters, such as Chinese or Korean")
    add("--pretrain-guide", choices=("characters", "strokes"), help="train such a recognizer, not the pipeline")
    add("--guide-size", choices=("small", "authors"), help="default: %(default)s")

    add = command.add_argument_group("schedule").add_argument
    add("--steps", type=cli.positive_int, help="default: 2000; in fine-tuning, 40 passes over the data")
    add("--minutes", type=cli.positive_float, help="fit the schedule into this time, if the steps would take longer")
    add("--batch", type=cli.positive_int, help="samples a step, in each process (default: 64; in fine-tuning, 32)")
    add(
        "--lr",
        type=cli.positive_float,
        help="the peak rate (default: 3e-4; 1e-3 for new characters; 2e-3 from scratch)",
    )
    add("--validate-every", type=cli.positive_int, metavar="STEPS", help="and save (default: %(default)s)")
    add("--precision", choices=("bf16", "fp32"), help="default: bf16, where the hardware has it")
    add("--compile", action="store_true", help="use torch.compile, which pays on a long run")
    add("--seed", type=cli.natural_int, help="default: %(default)s")
    cli.add_checkpoint_options(command)
    command.set_defaults(**vars(Plan()) | dict.fromkeys(ADAPTIVE_OPTIONS))
    cli.run(command, main, lambda args: RunFiles(args.output).outputs())
