"""How far a run has come, and the last checkpoint from which it resumes."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from edge.checkpoints import native
from edge.checkpoints.torch_files import read_torch_file
from edge.contract import check_version, from_known_fields
from edge.errors import InputError
from edge.train.config import TrainingConfig
from edge.train.objectives import Objective
from edge.train.optimizer import Optimizer
from edge.train.run_files import RunFiles
from edge.ui.terminal import say

VERSION = 2  # of the training state; the checkpoint around it has its own
Figures = dict[str, float]
START_AGAIN = "Choose another --output, or delete that run's files."


def merit(figures: Figures) -> tuple[float, float]:
    """What makes a checkpoint the best: exact text, and among equals the PSNR."""
    return figures.get("exact", 0), figures.get("psnr", 0)


@dataclass
class Run:
    """`history` has a row for each validation, the first from before any training."""

    step: int = 0
    seconds: float = 0
    validation_samples: int = 0
    before: Figures = field(default_factory=dict)
    after: Figures = field(default_factory=dict)  # of the best checkpoint
    history: list[Figures] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)  # of the starting model, the data, the words and the fonts
    unreadable: list[str] = field(default_factory=list)

    def progress(self, config: TrainingConfig) -> float:
        return max(self.step / config.steps, self.seconds / 60 / config.minutes if config.minutes else 0)

    def summary(self) -> str:
        forms = {"exact": ("exact text", ".1%"), "psnr": ("PSNR", ".2f")}
        changes = [
            f"{words} {self.before[name]:{form}} before, {self.after[name]:{form}} after"
            for name, (words, form) in forms.items()
            if name in self.before and name in self.after
        ]
        lines = [f"Trained {self.step} steps. On {self.validation_samples} validation samples: {'; '.join(changes)}."]
        if self.before["step"]:
            lines.append(f"This run began without a validation, so 'before' is from step {self.before['step']}.")
        if not self.after["step"]:
            lines.append("No step did as well as the starting model, so that is what was kept.")
        return "\n".join(lines)


def _settings(config: TrainingConfig) -> dict[str, Any]:
    """The options that shape the result, in plain values."""
    return json.loads(
        json.dumps(asdict(config) | dict.fromkeys(("output", "compile", "trust_labels", "unset")), default=str)
    )


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1, of release 0.1.0, had fixed defaults, no digests, and another score for the best."""
    config, run = state["plan"], state["run"]
    defaults = {"synthetic": 0.5, "degradation": "camera", "freeze_sr": False, "steps": 2000, "batch": 64, "lr": None}
    config = config | {"freeze_sr": False}
    history = [{"exact": row["accuracy"]} | row if "accuracy" in row else row for row in run["history"]]
    best: Figures = next((row for row in reversed(history) if row["score"] == run["best_score"]), {})
    return state | {
        "plan": config,
        "unset": [name for name, value in defaults.items() if config[name] == value],
        "run": run | {"history": history, "before": history[0] if history else {}, "after": best},
    }


def read_last(files: RunFiles) -> dict[str, Any] | None:
    """The last checkpoint's content, if there is a run to resume."""
    if not files.last.exists():
        if files.best.exists():
            raise InputError(f"{files.best} exists and training would replace it. Choose another --output.")
        return None
    content = read_torch_file(files.last)
    if "training" not in content:
        raise InputError(f"{files.last} is not a run's last checkpoint, but would be replaced. {START_AGAIN}")
    version = content["training"].get("version", 1)
    check_version(files.last, "training", version, VERSION)
    return content | {"training": _migrated(content["training"])} if version == 1 else content


def continued(config: TrainingConfig, last: dict[str, Any]) -> TrainingConfig:
    """`config` with the defaults that the run began with, since those depend on the data and the release."""
    stored = last["training"]
    return replace(config, **{name: stored["plan"][name] for name in config.unset if name in stored["unset"]})


def resume(
    config: TrainingConfig, last: dict[str, Any], digests: dict[str, str], objective: Objective, optimizer: Optimizer
) -> Run:
    """Restore the weights and the optimizer, if `last` is of this very run."""
    files, stored = RunFiles(config.output), last["training"]
    earlier = _settings(TrainingConfig()) | stored["plan"]  # an option that is newer than the file had its default
    if changed := [name for name, value in _settings(config).items() if earlier[name] != value]:
        option = changed[0].replace("_", "-")
        raise InputError(f"{files.last} is from a run with another {option} ({earlier[changed[0]]}). {START_AGAIN}")
    run = from_known_fields(Run, stored["run"])
    if changed := [name for name, digest in run.digests.items() if digests[name] != digest]:
        raise InputError(
            f"the {changed[0]} changed since {files.last} was written, so that run cannot go on. To build on it, give "
            f"{files.best} as the checkpoint, and another --output."
        )
    if run.step and not files.best.exists():
        raise InputError(
            f"{files.best}, the best checkpoint of {files.last}, is gone. Put it back, or delete that file."
        )
    objective.network.load_state_dict(last["weights"])
    optimizer.load_state_dict(stored["optimizer"])
    say(f"Resuming at step {run.step}." if run.progress(config) < 1 else "This run has already finished.")
    return replace(run, digests=digests)


def save_last(config: TrainingConfig, run: Run, objective: Objective, optimizer: Optimizer) -> None:
    """An ordinary checkpoint, with what resuming needs beside the weights."""
    state = {"plan": _settings(config), "unset": config.unset, "run": asdict(run), "optimizer": optimizer.state_dict()}
    native.write(objective.pack() | {"training": {"version": VERSION, **state}}, RunFiles(config.output).last)
