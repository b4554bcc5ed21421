"""The training loop. Accelerate supplies the device, bf16 and, under torchrun, DistributedDataParallel."""

import hashlib
import math
import os
import time
from collections.abc import Iterable
from contextlib import nullcontext

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from edge.checkpoints import native
from edge.data.datasets import open_data
from edge.errors import CheckFailed, InputError
from edge.train.config import TrainingConfig
from edge.train.curves import write_curves
from edge.train.defaults import with_defaults
from edge.train.label_checks import refuse_foreign_labels
from edge.train.objectives import Objective, Validation
from edge.train.optimizer import Optimizer
from edge.train.progress import Run, continued, merit, read_last, resume, save_last
from edge.train.real_data import RealDataset, ValidationSet, load_real_data
from edge.train.run_files import RunFiles
from edge.train.sampler import BatchSampler
from edge.train.start import network_for, objective_for
from edge.train.synthesis.glyphs import find_fonts
from edge.ui.terminal import say, track

SYNTHETIC_VALIDATION = 256
# cuDNN may run the LSTM in fp16 even under bf16, and small gradients would vanish. Neither optimizer minds the scale.
LOSS_SCALE = 256


def seed_for(*numbers: int) -> None:
    """Each step has its own seed, so resuming needs no generator's state."""
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def native_precision() -> str:
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported() else "fp32"


def digests_of(config: TrainingConfig, objective: Objective, real_data: RealDataset) -> dict[str, str]:
    """All that a run reads, beside its options."""

    def digest(parts: Iterable[bytes]) -> str:
        return hashlib.sha256(b"".join(parts)).hexdigest()

    loaded = config.checkpoint or config.recognizer or config.guide or not (config.preset or config.pretrain_guide)
    weights = objective.state_dict().values() if loaded else []
    backgrounds = open_data(config.backgrounds).values() if config.backgrounds else []
    return {
        "starting model": digest(tensor.cpu().numpy().tobytes() for tensor in weights),
        "data": real_data.digest,
        "word list": digest([config.words.read_bytes()] if config.words else []),
        "fonts": digest(os.fsencode(font.name) for font in (find_fonts(config.fonts) if config.fonts else [])),
        "backgrounds": digest(os.fsencode(entry.name) for split in backgrounds for entry in split),
    }


def validation_sets(config: TrainingConfig, real_data: RealDataset, sampler: BatchSampler) -> Validation:
    if real_data.validation:
        return real_data.validation
    if not sampler.synthesizer:
        raise InputError("there are too few samples to validate on. Give more, or a larger --validation.")
    seed_for(config.seed)
    return {"synthetic": ValidationSet(sampler.synthetic_samples(SYNTHETIC_VALIDATION))}


class Trainer:
    """One run, from its start or from its last checkpoint."""

    def __init__(self, config: TrainingConfig, accelerator: Accelerator) -> None:
        self.accelerator, self.files = accelerator, RunFiles(config.output)
        last = read_last(self.files)
        network, starting_model = network_for(config, last.get("alphabet") if last else None)
        real_data = load_real_data(config, network.alphabet)
        if starting_model and not last and not config.trust_labels:
            refuse_foreign_labels(starting_model, real_data.probes)
        self.config = config = continued(config, last) if last else with_defaults(config, real_data, starting_model)
        self.objective = objective_for(config, network).train()
        self.objective.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = Optimizer(self.objective, config.peak_lr, accelerator.mixed_precision == "bf16")
        digests = digests_of(config, self.objective, real_data)
        self.run = resume(config, last, digests, self.objective, self.optimizer) if last else Run(digests=digests)
        self.sampler = BatchSampler(config, real_data, network.alphabet, accelerator.device)
        self.validation = validation_sets(config, real_data, self.sampler)
        self.run.unreadable = real_data.unreadable
        self.run.validation_samples = sum(len(part.samples) for part in self.validation.values())
        self.model = accelerator.prepare(self.objective)

    def validate_and_save(self, losses: dict[str, float]) -> None:
        if not self.accelerator.is_main_process:
            return
        run, figures = self.run, losses | self.objective.validate(self.validation)
        say(f"step {run.step}, {run.seconds:.0f} s: " + ", ".join(f"{name} {x:.4f}" for name, x in figures.items()))
        run.history.append(row := {"step": run.step, "seconds": run.seconds, **figures})
        run.before = run.history[0]
        # A kill between these two writes repeats some steps, and loses nothing.
        if not run.after or merit(row) >= merit(run.after):
            run.after = row
            native.write(self.objective.pack(), self.files.best)
        save_last(self.config, run, self.objective, self.optimizer)
        write_curves(run.history, self.files.curves)

    def take_step(self) -> dict[str, torch.Tensor]:
        config, run, accelerator, started = self.config, self.run, self.accelerator, time.monotonic()
        seed_for(config.seed, run.step + 1, accelerator.process_index)
        losses = self.model(self.sampler.batch(config.batch))
        accelerator.backward(LOSS_SCALE * sum(losses.values()))
        accelerator.clip_grad_norm_(self.objective.parameters(), LOSS_SCALE)
        self.optimizer.step(run.progress(config))
        self.objective.zero_grad()
        if run.step:  # the first step's time is warm-up and compilation, not training
            run.seconds += time.monotonic() - started
        run.step += 1
        if config.minutes and accelerator.num_processes > 1:  # all must stop at the same step
            run.seconds = accelerator.reduce(torch.tensor(run.seconds, device=accelerator.device), "mean").item()
        return {name: loss.detach() for name, loss in losses.items()}

    def train(self) -> Run:
        config, run = self.config, self.run
        if not run.step:
            if self.accelerator.is_main_process:  # first, since a best checkpoint with no last one is someone else's
                run.history, run.after = [], {}
                save_last(config, run, self.objective, self.optimizer)
            self.validate_and_save({})
        recent: list[dict[str, torch.Tensor]] = []
        for _ in track(range(run.step, config.steps), "Training"):
            if run.progress(config) >= 1:
                break
            recent.append(self.take_step())
            if run.step % config.validate_every == 0 or run.progress(config) >= 1:
                means = {
                    f"{name} loss": torch.stack([row[name] for row in recent if name in row]).mean().item()
                    for name in recent[0]
                }
                if not math.isfinite(sum(means.values())):
                    raise CheckFailed(
                        f"the loss is NaN by step {run.step}. The best checkpoint stands; try a lower --lr."
                    )
                self.validate_and_save(means)
                recent = []
        return run


def train(config: TrainingConfig) -> Run:
    """Train until the configuration's steps or minutes are spent, from the last checkpoint if there is one."""
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision="bf16" if (config.precision or native_precision()) == "bf16" else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],  # the STN, without pairs
    )
    torch.backends.cudnn.benchmark = True
    with RunFiles(config.output).claimed() if accelerator.is_main_process else nullcontext():
        run = Trainer(config, accelerator).train()
    accelerator.end_training()
    return run
