"""The two things that the loop can train: the pipeline, and a guide. Each maps a batch to named losses."""

from collections.abc import Callable
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge.checkpoints import native
from edge.data.samples import batches_of_windows
from edge.evaluate.evaluation import average, read_samples
from edge.models.layers.rirb import reparameterize
from edge.models.pipeline import Pipeline
from edge.runtimes.torch import pipeline_runtime
from edge.train.config import TrainingConfig
from edge.train.guide.guide import Guide, content_loss, counted_tokens
from edge.train.losses import class_maps, ctc_loss, guided_losses
from edge.train.real_data import ValidationSet
from edge.train.sampler import Batch
from edge.train.synthesis.texts import MAX_WORD_LENGTH, in_alphabet, to_classes

Validation = dict[str, ValidationSet]
CPU_HAS_BF16_LSTM = torch.backends.cpu.get_cpu_capability() == "AVX512"


class PipelineObjective(nn.Module):
    def __init__(self, model: Pipeline, config: TrainingConfig, guide: Guide | None) -> None:
        super().__init__()
        self.network, self.config, self.alphabet = model, config, model.alphabet
        self.guide = guide.requires_grad_(False) if guide else None
        self.class_maps = nn.Buffer(class_maps(model.alphabet), persistent=False)
        model.recognizer.requires_grad_(config.ctc == "joint")
        model.sr.requires_grad_(not config.freeze_sr)
        self.trains_sr = any(parameter.requires_grad for parameter in model.sr.parameters())
        self.columns = torch.compile(
            lambda sr: model.recognizer.columns(model.recognizer_input(sr)), disable=not config.compile
        )

    @cached_property
    def enlarge(self) -> Callable[[Tensor], Tensor]:
        """Made at the first step, once the weights are on their device. A frozen network runs in its faster form."""
        sr = self.network.sr if self.trains_sr else reparameterize(self.network.sr).requires_grad_(False)
        return torch.compile(sr.forward, disable=not self.config.compile)

    def train(self, mode: bool = True) -> PipelineObjective:
        super().train(mode)
        if self.guide:
            self.guide.eval()
        if self.config.freeze_sr:
            self.network.sr.eval()
        if self.config.ctc != "joint":  # only the norms: cuDNN's LSTM has no backward pass in eval mode
            self.network.recognizer.cnn.eval()
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        lr = batch.lr
        if self.network.sr.stn is not None and batch.pairs and self.trains_sr:
            with torch.autocast(lr.device.type, enabled=False):  # bf16 cannot place a point within a pixel
                lr = torch.cat([self.network.sr.stn(lr[: batch.pairs]), lr[batch.pairs :]])
        sr = self.enlarge(lr).float()
        losses = {"pixel": F.mse_loss(sr, batch.hr)} if self.trains_sr else {}
        rows, classes = batch.single_windows()  # a guide sees one window, so it cannot follow a line
        if self.guide and len(rows):
            losses |= guided_losses(self.guide, sr[rows], batch.hr[rows], classes)
        losses = {name: self.config.image_weight * loss for name, loss in losses.items()}
        if self.config.ctc != "off":
            columns = self.columns(batch.hr if self.config.sharp else sr)
            with torch.autocast("cpu", enabled=torch.is_autocast_enabled("cpu") and CPU_HAS_BF16_LSTM):
                logits = self.network.recognizer.rnn(columns.float())
            losses["ctc"] = ctc_loss(logits, batch, self.class_maps)
        return losses

    def validate(self, validation: Validation) -> dict[str, float]:
        """Figures by name. `exact` is the share of labels read exactly, as far as the alphabet and the set allow."""
        runtime = pipeline_runtime(self.network, self.class_maps.device)
        results = {name: read_samples(runtime, part.samples) for name, part in validation.items()}
        exact = {
            name: [
                part.labelling.is_exact(row.text, row.label, self.alphabet)
                for row in results[name]
                if row.label is not None
            ]
            for name, part in validation.items()
        }
        overall, pooled = average(results.values()), [hit for hits in exact.values() for hit in hits]
        figures: dict[str, float | None] = {
            f"{name} exact": fmean(hits) for name, hits in exact.items() if hits and len(exact) > 1
        }
        figures |= {
            "accuracy": overall.accuracy,
            "exact": fmean(pooled) if pooled else None,
            "psnr": overall.psnr,
            "ssim": overall.ssim,
        }
        return {name: value for name, value in figures.items() if value is not None}

    def pack(self) -> dict[str, Any]:
        return native.pack(self.network)


class GuideObjective(nn.Module):
    """Teaches a guide to read sharp images."""

    def __init__(self, guide: Guide) -> None:
        super().__init__()
        self.guide, self.alphabet = guide, guide.alphabet

    @property
    def network(self) -> nn.Module:
        return self.guide.network

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        rows, classes = batch.single_windows()
        if not len(rows):  # a guide cannot follow a line; a window without a label gives a loss of zero
            rows, classes = rows.new_zeros(1), classes.new_zeros(1, 1)
        targets = self.guide.targets(classes)
        return {"content": content_loss(self.guide(batch.hr[rows], targets)[0], targets)}

    @torch.no_grad()
    def validate(self, validation: Validation) -> dict[str, float]:
        self.eval()
        device, right = self.guide.spellings.device, []
        for batch in batches_of_windows(
            sample for part in validation.values() for sample in part.samples if sample.window_count == 1
        ):
            # A sample with no sharp twin has only its small image to show.
            images = np.stack([s.image.repeat(2, 1).repeat(2, 2) if s.hr is None else s.hr for s in batch])
            texts = [in_alphabet(sample.label or "", self.alphabet)[:MAX_WORD_LENGTH] for sample in batch]
            targets = self.guide.targets(torch.tensor(to_classes(texts, self.alphabet, MAX_WORD_LENGTH), device=device))
            logits, _ = self.guide(torch.tensor(images, device=device) / 255, targets)
            right += ((logits.argmax(2) == targets) | ~counted_tokens(targets)).all(1)[targets[:, 0] > 0].tolist()
        self.train()
        return {"exact": sum(right) / max(len(right), 1)}

    def pack(self) -> dict[str, Any]:
        return self.guide.pack()


Objective = PipelineObjective | GuideObjective
