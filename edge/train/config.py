"""What a training run is asked to do. Each field is an option of `python -m edge.train`. Imports nothing slow."""

import argparse
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from edge.ui.options import add_checkpoint_options, natural_int, positive_float, positive_int, share

# Their defaults depend on the job: see defaults.py.
ADAPTIVE_OPTIONS = ("synthetic", "degradation", "freeze_sr", "steps", "batch", "lr")
MODEL, SAMPLES, LOSSES, SCHEDULE = "a new model", "samples", "losses", "schedule"


def option(group: str, default: Any, description: str, **argument: Any) -> Any:
    """A field that is also an option. `argument` goes to argparse."""
    return field(default=default, metadata={"group": group, "help": description, **argument})


def flag(group: str, description: str) -> Any:
    return option(group, False, description, action="store_true")


def paths(group: str, metavar: str, description: str) -> Any:
    argument = {"type": Path, "nargs": "+", "action": "extend", "metavar": metavar}
    return field(default_factory=list, metadata={"group": group, "help": description, **argument})


@dataclass(frozen=True)
class TrainingConfig:
    output: Path = option(
        SCHEDULE, Path("runs/model.pth"), "the best checkpoint (default: %(default)s)", type=Path, metavar="PATH"
    )
    # The model to start from, with the options that all commands share.
    checkpoint: Path | None = None
    recognizer: Path | None = None
    alphabet: str | None = None
    input_range: str | None = None
    align_corners: bool | None = None

    preset: str | None = option(MODEL, None, "mobile, mobile-no-sr, paper, tsrn, tbsrn, srresnet or srcnn")
    expansion: int | None = option(
        MODEL, None, "the RIRBs' ratio; 0 is a plain convolution (default: 2)", type=int, choices=range(7)
    )
    plain_attention: bool = flag(MODEL, "softmax attention in place of softmax shrinking")
    denoise: bool = flag(MODEL, "the paper's token corruption, in training only")

    data: list[Path] = paths(SAMPLES, "DATA", "real crops or LR-HR pairs")
    caseless_data: list[Path] = paths(SAMPLES, "DATA", "the same, with labels of unreliable case")
    loose_data: list[Path] = paths(SAMPLES, "DATA", "the same, with unreliable case and punctuation")
    trust_labels: bool = flag(SAMPLES, "go on even if the starting model confidently reads other texts")
    fonts: list[Path] = paths(SAMPLES, "DIR", "fonts for synthetic words (default: the system's)")
    backgrounds: Path | None = option(
        SAMPLES, None, "pictures without text, to put behind them", type=Path, metavar="DATA"
    )
    words: Path | None = option(
        SAMPLES, None, "their vocabulary, commonest first (default: the labels)", type=Path, metavar="FILE"
    )
    synthetic: float = option(
        SAMPLES, 0.5, "their share of a batch (default: 0.5; in fine-tuning, 0)", type=share, metavar="SHARE"
    )
    degradation: str = option(
        SAMPLES,
        "camera",
        "for unpaired crops (default: camera; in fine-tuning, bicubic)",
        choices=("camera", "repeated-blur", "bicubic"),
    )
    upside_down: float = option(
        SAMPLES, 0.0, "the share to turn over and label as no text (default: 0)", type=share, metavar="SHARE"
    )
    sharp: bool = flag(SAMPLES, "train the recognizer on the HR images, as the papers' was")
    validation: float = option(
        SAMPLES, 0.1, "held out of each split, up to 300 (default: %(default)s)", type=share, metavar="SHARE"
    )

    loss: str = option(
        LOSSES, "pixel", "on the SR image (default: %(default)s)", choices=("pixel", "text-focused", "stroke-focused")
    )
    image_weight: float = option(LOSSES, 100.0, "its weight beside CTC (default: %(default)s)", type=positive_float)
    ctc: str = option(
        LOSSES, "joint", "the CRNN's own loss; joint trains the CRNN too (default)", choices=("joint", "frozen", "off")
    )
    freeze_sr: bool = option(
        LOSSES, False, "train the recognizer alone (the default in fine-tuning)", action=argparse.BooleanOptionalAction
    )
    guide: Path | None = option(LOSSES, None, "the Transformer recognizer of a focused loss", type=Path, metavar="FILE")
    stroke_table: Path | None = option(
        LOSSES, None, "strokes of more characters, such as Chinese or Korean", type=Path, metavar="FILE"
    )
    pretrain_guide: str | None = option(
        LOSSES, None, "train such a recognizer, not the pipeline", choices=("characters", "strokes")
    )
    guide_size: str = option(LOSSES, "small", "default: %(default)s", choices=("small", "authors"))

    steps: int = option(SCHEDULE, 2000, "default: 2000; in fine-tuning, 40 passes over the data", type=positive_int)
    minutes: float | None = option(
        SCHEDULE, None, "fit the schedule into this time, if the steps would take longer", type=positive_float
    )
    batch: int = option(
        SCHEDULE,
        64,
        "samples a step, in each process, a long line counting once for each window (default: 64; in fine-tuning, 32)",
        type=positive_int,
    )
    lr: float | None = option(
        SCHEDULE, None, "the peak rate (default: 3e-4; 1e-3 for new characters; 2e-3 from scratch)", type=positive_float
    )
    validate_every: int = option(SCHEDULE, 250, "and save (default: %(default)s)", type=positive_int, metavar="STEPS")
    precision: str | None = option(SCHEDULE, None, "default: bf16, where the hardware has it", choices=("bf16", "fp32"))
    compile: bool = flag(SCHEDULE, "use torch.compile, which pays on a long run")
    seed: int = option(SCHEDULE, 0, "default: %(default)s", type=natural_int)

    unset: tuple[str, ...] = ()  # those of ADAPTIVE_OPTIONS that the user left out

    @property
    def peak_lr(self) -> float:
        """Gentler for a model that is already trained."""
        return self.lr or (2e-3 if self.preset or self.pretrain_guide else 3e-4)

    @classmethod
    def add_options(cls, command: argparse.ArgumentParser) -> None:
        command.add_argument("checkpoint", nargs="?", type=Path, metavar="CKPT", help="the model to fine-tune")
        groups = {title: command.add_argument_group(title) for title in (MODEL, SAMPLES, LOSSES, SCHEDULE)}
        for setting in fields(cls):
            if argument := dict(setting.metadata):
                default = None if setting.name in ADAPTIVE_OPTIONS else getattr(cls(), setting.name)
                name = "--" + setting.name.replace("_", "-")
                groups[argument.pop("group")].add_argument(name, default=default, **argument)
        add_checkpoint_options(command)

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> TrainingConfig:
        unset = tuple(name for name in ADAPTIVE_OPTIONS if getattr(args, name) is None)
        names = {setting.name for setting in fields(cls)} - {*unset, "unset"}
        return cls(**{name: getattr(args, name) for name in names}, unset=unset)
