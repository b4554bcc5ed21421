"""Training batches: real pairs, then real crops and synthetic words, both degraded on the device."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from edge.contract import LR_SIZE, SR_SIZE
from edge.data.samples import Sample
from edge.data.text_files import read_text
from edge.errors import InputError
from edge.train.config import TrainingConfig
from edge.train.real_data import RealDataset
from edge.train.synthesis import degradation, rendering
from edge.train.synthesis.augmentation import random_warp, recolour, warp
from edge.train.synthesis.glyphs import Glyphs, draw_glyphs, find_fonts
from edge.train.synthesis.randomness import BatchRandom
from edge.train.synthesis.texts import MAX_LENGTH, blanks_last, make_texts, to_classes

MAX_TEXTS = 1_000_000
BLURRY_SHARE = 0.72  # of the synthetic words
REAL_BLURRY_SHARE, REAL_SEVERITY = 0.55, (0.4, 1)  # less, since real crops are often blurred already
PAIR_WARP_STRENGTH = 0.6
PAIR_OVERSAMPLING, MAX_PAIR_SHARE = 1.4, 0.7  # among the real samples


@dataclass(frozen=True)
class Batch:
    lr: Tensor
    hr: Tensor
    classes: Tensor
    loose: Tensor
    pairs: int  # the first samples are real pairs, which may be misaligned


class Synthesizer:
    """Renders texts from the configuration's words in the configuration's fonts."""

    def __init__(self, config: TrainingConfig, alphabet: str, known_texts: list[str], device: torch.device) -> None:
        # Where the model has no space, words are drawn apart and read as one.
        self.classes, drawn = len(alphabet) + 1, alphabet if " " in alphabet else alphabet + " "
        glyphs = draw_glyphs(find_fonts(config.fonts), drawn)
        drawable = "".join(c for c, missing in zip(drawn, glyphs.missing.all(0)[1:], strict=True) if not missing)
        if not drawable.strip():
            raise InputError("no font draws the alphabet. Name a folder of fonts with --fonts, or use --synthetic 0.")
        self.glyphs: Glyphs = glyphs.to(device)
        words = unicodedata.normalize("NFC", read_text(config.words)).split() if config.words else []
        count = min(MAX_TEXTS, config.steps * config.batch + 1000)
        texts = make_texts(words or known_texts, drawable, count, config.seed)
        self.texts = torch.from_numpy(np.array(to_classes(texts, drawn, MAX_LENGTH), np.int32)).to(device)

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Canvases, their aspect ratios and their labels."""
        drawn = self.texts[BatchRandom(count, self.texts.device).choice(len(self.texts))].long()
        labels = drawn * (drawn < self.classes)
        return *rendering.render(self.glyphs, drawn), blanks_last(labels)


class BatchSampler:
    """Draws with torch's global generators, so that a seed decides a batch."""

    def __init__(self, config: TrainingConfig, real_data: RealDataset, alphabet: str, device: torch.device) -> None:
        self.real_data, self.alphabet, self.device, self.degradation = real_data, alphabet, device, config.degradation
        self.synthetic_share = config.synthetic if real_data.texts else 1.0
        known = [text for text in real_data.texts if text]
        self.synthesizer = Synthesizer(config, alphabet, known, device) if self.synthetic_share else None

    def degrade(self, canvas: Tensor, aspect: Tensor, severity: Tensor) -> Tensor:
        if self.degradation == "camera":
            return degradation.camera(canvas, aspect, severity)
        return (
            degradation.repeated_blur(canvas)
            if self.degradation == "repeated-blur"
            else degradation.halve(degradation.crop(canvas))
        )

    def _send(self, tensor: Tensor) -> Tensor:
        """From pinned memory, so that the host does not wait for the GPU's queue to empty."""
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    def _fetch(self, images: np.ndarray, chosen: Tensor) -> Tensor:
        return self._send(torch.from_numpy(images[chosen.numpy()])) / 255

    def _pairs(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        random = BatchRandom(len(chosen), self.device)
        lr, hr = recolour(random, self._fetch(self.real_data.lr, chosen), self._fetch(self.real_data.hr, chosen))
        maps = random_warp(random, PAIR_WARP_STRENGTH)
        return degradation.to_bytes(warp(lr, maps, LR_SIZE)), warp(hr, maps, SR_SIZE)

    def _crops(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        random = BatchRandom(len(chosen), self.device)
        [sharp] = recolour(random, self._fetch(self.real_data.hr, chosen))
        canvas = warp(sharp, random_warp(random, 1), degradation.CANVAS, degradation.REACH)
        aspect = self._send(self.real_data.aspects[chosen]).view(-1, 1, 1, 1)
        severity = random.chance(REAL_BLURRY_SHARE) * random.uniform(*REAL_SEVERITY)
        return self.degrade(canvas, aspect, severity), degradation.crop(canvas)

    def words(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Synthetic LR images, HR images and labels."""
        assert self.synthesizer
        canvas, aspect, classes = self.synthesizer.draw(count)
        severity = BatchRandom(count, self.device).chance(BLURRY_SHARE)
        sharp = degradation.crop(degradation.soften(canvas, aspect, severity))
        return self.degrade(canvas, aspect, severity), sharp, classes

    @torch.no_grad()
    def batch(self, size: int) -> Batch:
        real_data = self.real_data
        real = size - round(size * self.synthetic_share)
        # At least two pairs at a time, for the STN's batch norm.
        paired_share = min(MAX_PAIR_SHARE, PAIR_OVERSAMPLING * len(real_data.pairs) / max(len(real_data.texts), 1))
        pairs = min(real, max(2, round(real * paired_share))) if len(real_data.pairs) and real > 1 else 0
        parts, chosen = [], []
        if pairs:
            chosen.append(real_data.pairs[torch.randint(len(real_data.pairs), (pairs,))])
            parts.append(self._pairs(chosen[-1]))
        if real > pairs:
            chosen.append(torch.randint(len(real_data.texts), (real - pairs,)))
            parts.append(self._crops(chosen[-1]))
        classes = [self._send(real_data.classes[indices]) for indices in chosen]
        loose = torch.cat(
            [*(real_data.loose[indices] for indices in chosen), torch.zeros(size - real, dtype=torch.bool)]
        )
        if size > real:
            lr, hr, labels = self.words(size - real)
            parts.append((lr, hr))
            classes.append(labels)
        lr, hr = map(torch.cat, zip(*parts, strict=True))
        return Batch(lr, hr, torch.cat(classes), self._send(loose), pairs)

    def synthetic_samples(self, count: int) -> list[Sample]:
        lr, hr, classes = self.words(count)
        lows, highs = ((images * 255).round().byte().cpu().numpy() for images in (lr, hr))
        texts = ["".join(self.alphabet[index - 1] for index in row if index) for row in classes.tolist()]
        return [Sample(f"synthetic {i}", lows[i], highs[i], text) for i, text in enumerate(texts)]
