"""The training loop. Accelerate supplies the device, bf16 and, under torchrun, DistributedDataParallel."""

import json
import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from edge import checkpoints
from edge.errors import CheckFailed, InputError
from edge.terminal import say, track
from edge.training.curves import write_curves
from edge.training.feed import Feed
from edge.training.objectives import Objective
from edge.training.optimizer import Optimizer
from edge.training.photos import load_photos
from edge.training.plan import Plan
from edge.training.start import objective_for
from edge.weights import read_torch_file

SYNTHETIC_VALIDATION = 256
# cuDNN may run the LSTM in fp16 even under bf16, and small gradients would vanish. Neither optimizer minds the scale.
LOSS_SCALE = 256


@dataclass
class Run:
    """How far a run has come. `history` has a row for each validation."""

    step: int = 0
    seconds: float = 0
    best_score: float = -math.inf
    history: list[dict[str, float]] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    def progress(self, plan: Plan) -> float:
        return max(self.step / plan.steps, self.seconds / 60 / plan.minutes if plan.minutes else 0)


def seed_for(*numbers: int) -> None:
    """Each step has its own seed, so resuming needs no generator's state."""
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def native_precision() -> str:
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported() else "fp32"


def last_path(plan: Plan) -> Path:
    return plan.output.with_suffix(".last.pth")


def settings_of(plan: Plan) -> dict[str, Any]:
    return json.loads(json.dumps(asdict(plan) | {"output": None, "compile": None}, default=str))


def resume(plan: Plan, objective: Objective, optimizer: Optimizer) -> Run:
    if not last_path(plan).exists():
        if plan.output.exists():
            raise InputError(f"{plan.output} exists and training would replace it. Choose another --output.")
        return Run()
    content = read_torch_file(last_path(plan))
    stored = content.get("training", {})
    earlier = settings_of(Plan()) | stored.get("plan", {})  # an option that is newer than the file has its default
    if changed := [name for name, value in settings_of(plan).items() if earlier[name] != value]:
        option = changed[0].replace("_", "-")
        raise InputError(
            f"{last_path(plan)} is from a run with another {option}. Choose another --output, or delete it."
        )
    objective.network.load_state_dict(content["weights"])
    optimizer.load_state_dict(stored["optimizer"])
    say(f"Resuming at step {stored['run']['step']}.")
    return Run(**stored["run"])


def save_last(plan: Plan, run: Run, objective: Objective, optimizer: Optimizer) -> None:
    """An ordinary checkpoint, with what resuming needs beside the weights."""
    state = {"plan": settings_of(plan), "run": asdict(run), "optimizer": optimizer.state_dict()}
    checkpoints.write(objective.pack() | {"training": state}, last_path(plan))


def record(plan: Plan, run: Run, objective: Objective, optimizer: Optimizer, figures: dict[str, float]) -> None:
    run.history.append({"step": run.step, "seconds": run.seconds, **figures})
    say(f"step {run.step}, {run.seconds:.0f} s: " + ", ".join(f"{name} {value:.4f}" for name, value in figures.items()))
    if figures["score"] >= run.best_score:  # before the last: a kill in between repeats some steps and loses nothing
        run.best_score = figures["score"]
        checkpoints.write(objective.pack(), plan.output)
    save_last(plan, run, objective, optimizer)
    write_curves(run.history, plan.output.with_suffix(".html"))


def train(plan: Plan) -> Run:
    """Train until the plan's steps or minutes are spent, from the last checkpoint if there is one."""
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision="bf16" if (plan.precision or native_precision()) == "bf16" else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],  # the STN, without pairs
    )
    torch.backends.cudnn.benchmark = True
    objective = objective_for(plan).to(accelerator.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizer = Optimizer(objective, plan.peak_lr)
    run = resume(plan, objective, optimizer)
    photos, validation = load_photos(plan.data, plan.loose_data, objective.alphabet, plan.validation)
    run.unreadable = photos.unreadable
    feed = Feed(plan, photos, objective.alphabet, accelerator.device)
    if not validation:
        if not feed.synthesizer:
            raise InputError("there are too few samples to validate on. Give more, or a larger --validation.")
        seed_for(plan.seed)
        validation = {"synthetic": feed.synthetic_samples(SYNTHETIC_VALIDATION)}
    model = accelerator.prepare(objective)
    if accelerator.is_main_process:  # claims the output, and finds an unwritable place before the long work
        save_last(plan, run, objective, optimizer)
    totals: dict[str, torch.Tensor] = {}
    progress = run.progress(plan)
    for step in track(range(run.step, plan.steps if progress < 1 else 0), "Training"):
        started = time.monotonic()
        seed_for(plan.seed, step + 1, accelerator.process_index)
        losses = model(feed.batch(plan.batch))
        accelerator.backward(LOSS_SCALE * sum(losses.values()))
        accelerator.clip_grad_norm_(objective.parameters(), LOSS_SCALE)
        optimizer.step(progress)
        objective.zero_grad()
        totals = {name: totals.get(name, 0) + loss.detach() for name, loss in losses.items()}
        # The first step's time is warm-up and compilation, not training.
        run.step, run.seconds = step + 1, run.seconds + (time.monotonic() - started) * bool(step)
        if plan.minutes and accelerator.num_processes > 1:  # all must stop at the same step
            run.seconds = accelerator.reduce(torch.tensor(run.seconds, device=accelerator.device), "mean").item()
        progress = run.progress(plan)
        if run.step % plan.validate_every == 0 or progress >= 1:
            figures = {
                f"{name} loss": total.item() / (step % plan.validate_every + 1) for name, total in totals.items()
            }
            totals = {}
            if not math.isfinite(sum(figures.values())):
                raise CheckFailed(f"the loss is NaN by step {run.step}. Earlier checkpoints stand; try a lower --lr.")
            if accelerator.is_main_process:
                record(plan, run, objective, optimizer, figures | objective.validate(validation))
        if progress >= 1:
            break
    accelerator.end_training()
    return run
