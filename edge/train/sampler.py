"""Training batches: real pairs, then real crops and synthetic text, both degraded on the device."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edge.contract import LR_SIZE, SR_SIZE
from edge.data.datasets import open_data
from edge.data.images import resize_pixels
from edge.data.samples import Sample, open_entries, sample_evenly
from edge.data.text_files import read_text
from edge.data.windows import join_images
from edge.errors import InputError
from edge.train.config import TrainingConfig
from edge.train.label_checks import Labelling
from edge.train.real_data import Crop, RealDataset
from edge.train.synthesis import degradation
from edge.train.synthesis.augmentation import random_warp, recolour, set_askew, shade, warp
from edge.train.synthesis.glyphs import draw_glyphs, find_fonts
from edge.train.synthesis.randomness import BatchRandom
from edge.train.synthesis.rendering import Rendering, render, within_budget
from edge.train.synthesis.styles import Chances, Style, chances_of
from edge.train.synthesis.texts import MAX_LENGTH, make_texts, to_classes

MAX_TEXTS, MAX_BACKGROUNDS = 500_000, 5000
# Less than for synthetic words: real crops are often blurred already.
REAL_BLURRY_SHARE, REAL_SEVERITY = 0.55, (0.2, 0.8)
LINE_BLURRY_SHARE = 0.3
MILD_SEVERITY = (0.1, 0.5)
PAIR_WARP_STRENGTH = 0.6
PAIR_OVERSAMPLING, MAX_PAIR_SHARE = 1.4, 0.7  # among the real windows


class Part(NamedTuple):
    """Some samples of a batch. The images are their windows."""

    lr: Tensor
    hr: Tensor
    windows: list[int]
    texts: list[str | None]  # None is no label, and the empty text is a picture without text
    labellings: list[Labelling]

    def with_some_upside_down(self, share: float) -> Part:
        """Those have no text, so that the model does not make words of them, and the reader knows to turn them."""
        counts = torch.tensor(self.windows)
        is_turned = torch.rand(len(counts)) < share
        rows = is_turned.repeat_interleave(counts).nonzero()[:, 0].to(self.lr.device)
        # Each window turns where it is: with no text, their order does not matter.
        lr, hr = (images.index_copy(0, rows, images[rows].flip(2, 3)) for images in (self.lr, self.hr))
        texts = ["" if turned else text for text, turned in zip(self.texts, is_turned.tolist(), strict=True)]
        return self._replace(lr=lr, hr=hr, texts=texts)


@dataclass(frozen=True)
class Batch:
    lr: Tensor  # a row for each window
    hr: Tensor
    windows: list[int]  # for each sample, as all below
    classes: Tensor  # padded with the blank
    is_labelled: Tensor
    labellings: Tensor
    pairs: int  # the first samples are real pairs, which may be misaligned

    def tensors(self) -> list[Tensor]:
        return [value for value in vars(self).values() if isinstance(value, Tensor)]

    def single_windows(self) -> tuple[Tensor, Tensor]:
        """The rows of the samples that are one window each, and those samples' classes."""
        counts = torch.tensor(self.windows, device=self.classes.device)
        return (counts.cumsum(0) - 1)[counts == 1], self.classes[counts == 1]


class Synthesizer:
    """Renders texts from the configuration's words, in its fonts."""

    def __init__(self, config: TrainingConfig, alphabet: str, known_texts: list[str], device: torch.device) -> None:
        # Where the model has no space, words are drawn apart and read as one.
        self.alphabet, self.drawn, self.device = alphabet, alphabet if " " in alphabet else alphabet + " ", device
        self.glyphs = draw_glyphs(find_fonts(config.fonts), self.drawn).to(device)
        if not (drawable := self.glyphs.drawable(self.drawn)).strip():
            raise InputError("no font draws the alphabet. Name a folder of fonts with --fonts, or use --synthetic 0.")
        vocabulary = unicodedata.normalize("NFC", read_text(config.words)) if config.words else " ".join(known_texts)
        count = min(MAX_TEXTS, config.steps * config.batch + 1000)
        self.texts = make_texts(vocabulary.split(), drawable, count, config.seed)
        self.backgrounds = None
        if config.backgrounds:
            pictures = open_entries(sample_evenly(open_data(config.backgrounds), MAX_BACKGROUNDS), [])
            if not (patches := [resize_pixels(image, degradation.CANVAS) for _, image, _ in pictures]):
                raise InputError(f"none of the images in {config.backgrounds} can be read.")
            self.backgrounds = torch.from_numpy(np.stack(patches)).to(device)

    def draw(self, windows: int) -> tuple[Rendering, list[str], Tensor]:
        """Pictures that fill about that many windows, with their labels and styles."""
        texts, styles = zip(*(self.texts[i] for i in torch.randint(len(self.texts), (windows,)).tolist()), strict=True)
        classes = torch.tensor(to_classes(texts, self.drawn, MAX_LENGTH), device=self.device)
        style_numbers = torch.tensor(styles, device=self.device)
        rendering = render(self.glyphs, classes, style_numbers, self.backgrounds)
        labels = ["" if styles[i] == Style.NO_TEXT else texts[i] for i in rendering.drawn.tolist()]
        if " " not in self.alphabet:
            labels = [label.replace(" ", "") for label in labels]
        return rendering, labels, style_numbers[rendering.drawn]


class BatchSampler:
    """Draws with torch's global generators, so that a seed decides a batch."""

    def __init__(self, config: TrainingConfig, real_data: RealDataset, alphabet: str, device: torch.device) -> None:
        self.real_data, self.alphabet, self.device, self.degradation = real_data, alphabet, device, config.degradation
        self.synthetic_share = config.synthetic if real_data.crops else 1.0
        self.synthesizer = Synthesizer(config, alphabet, real_data.texts, device) if self.synthetic_share else None
        self.pairs, self.upside_down = real_data.pairs, config.upside_down
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        # A split's share of the windows grows as the root of its size, so that a large one does not drown the rest.
        sizes: Counter[str] = Counter()
        for crop in real_data.crops:
            sizes[crop.split] += crop.windows
        weights = torch.tensor([sizes[crop.split] ** -0.5 for crop in real_data.crops], dtype=torch.float64)
        self.cumulative_weights = (weights / weights.sum()).cumsum(0)
        paired = sum(sizes[crop.split] ** -0.5 for crop in self.pairs) / (sum(s**0.5 for s in sizes.values()) or 1)
        self.paired_share = min(MAX_PAIR_SHARE, PAIR_OVERSAMPLING * paired)

    def _degrade(
        self, canvas: Tensor, aspect: Tensor, severity: Tensor, close: Tensor | float, random: BatchRandom
    ) -> Tensor:
        if self.degradation == "camera":
            return degradation.camera(canvas, aspect, severity, close, random)
        if self.degradation == "repeated-blur":
            return degradation.repeated_blur(canvas, random)
        return degradation.halve(degradation.crop(canvas))

    def _send(self, values: object) -> Tensor:
        """From pinned memory, so that the host does not wait for the GPU's queue to empty."""
        tensor = torch.as_tensor(values)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    def _sharp_images(self, crops: list[Crop]) -> Tensor:
        rows = [crop.first_window + window for crop in crops for window in range(crop.windows)]
        return self._send(self.real_data.hr[rows]) / 255

    @staticmethod
    def _real_part(lr: Tensor, hr: Tensor, crops: list[Crop]) -> Part:
        return Part(lr, hr, [c.windows for c in crops], [c.text or None for c in crops], [c.labelling for c in crops])

    def _real_pairs(self, count: int) -> Part:
        crops = [self.pairs[index] for index in torch.randint(len(self.pairs), (count,)).tolist()]
        random = BatchRandom(count, self.device)
        blurry = self._send(self.real_data.lr[[crop.lr_row or 0 for crop in crops]]) / 255
        lr, hr = recolour(random, blurry, self._sharp_images(crops))
        maps = random_warp(random, PAIR_WARP_STRENGTH)
        return self._real_part(degradation.to_bytes(warp(lr, maps, LR_SIZE)), warp(hr, maps, SR_SIZE), crops)

    def _real_crops(self, windows: int) -> Part:
        chosen = torch.searchsorted(self.cumulative_weights[:-1], torch.rand(windows, dtype=torch.float64))
        crops = [self.real_data.crops[index] for index in chosen.tolist()]
        crops = [crops[i] for i in within_budget(torch.tensor([crop.windows for crop in crops]), windows).tolist()]
        counts = self._send([crop.windows for crop in crops])
        random = BatchRandom.for_windows(counts)
        is_whole = random.per_window(counts == 1).view(-1, 1, 1, 1)
        [sharp] = recolour(random, self._sharp_images(crops))
        aspect = random.per_window(self._send([crop.aspect for crop in crops])).view(-1, 1, 1, 1)
        maps = set_askew(random_warp(random, 1, is_whole), aspect, random, is_whole)
        canvas = shade(warp(sharp, maps, degradation.CANVAS, degradation.REACH), random)
        is_blurry = random.chance(torch.where(is_whole, REAL_BLURRY_SHARE, LINE_BLURRY_SHARE))
        lr = self._degrade(canvas, aspect, is_blurry * random.uniform(*REAL_SEVERITY), Chances.close, random)
        return self._real_part(lr, degradation.crop(canvas), crops)

    def _synthetic(self, windows: int) -> Part:
        assert self.synthesizer
        (canvas, aspect, counts, _), labels, styles = self.synthesizer.draw(windows)
        random = BatchRandom.for_windows(counts)
        chances = chances_of(random.per_window(styles))
        severity = random.chance(chances.blurry) * random.uniform(*MILD_SEVERITY).maximum(random.chance(chances.severe))
        sharp = degradation.crop(degradation.soften(canvas, aspect, severity, random))
        lr = self._degrade(canvas, aspect, severity, chances.close, random)
        return Part(lr, sharp, counts.tolist(), [*labels], [Labelling.EXACT] * len(labels))

    def batch(self, size: int) -> Batch:
        """`size` windows, or nearly where too few samples are short: a line is never cut to fit."""
        if not self.stream:
            return self._draw(size)
        with torch.cuda.stream(self.stream):  # its own, so that drawing does not wait for the last step to finish
            batch = self._draw(size)
        torch.cuda.current_stream().wait_stream(self.stream)
        for tensor in batch.tensors():
            tensor.record_stream(torch.cuda.current_stream())
        return batch

    @torch.no_grad()
    def _draw(self, size: int) -> Batch:
        real = size - round(size * self.synthetic_share)
        # At least two pairs at a time, for the STN's batch norm.
        pairs = min(real, max(2, round(real * self.paired_share))) if self.pairs and real > 1 else 0
        parts = [self._real_pairs(pairs)] if pairs else []
        if real > pairs:
            parts.append(self._real_crops(real - pairs))
        if size > real:
            parts.append(self._synthetic(max(1, size - sum(len(part.lr) for part in parts))))
        if self.upside_down:
            parts = [part.with_some_upside_down(self.upside_down) for part in parts]
        texts = [text for part in parts for text in part.texts]
        known = [text or "" for text in texts]
        return Batch(
            lr=torch.cat([part.lr for part in parts]),
            hr=torch.cat([part.hr for part in parts]),
            windows=[count for part in parts for count in part.windows],
            classes=self._send(to_classes(known, self.alphabet, max(1, *map(len, known)))),
            is_labelled=self._send([text is not None for text in texts]),
            labellings=self._send([labelling for part in parts for labelling in part.labellings]),
            pairs=pairs,
        )

    def synthetic_samples(self, windows: int) -> list[Sample]:
        part = self._synthetic(windows)
        lr, hr = (
            [join_images(line.numpy()) for line in (images * 255).round().byte().cpu().split(part.windows)]
            for images in (part.lr, part.hr)
        )
        return [Sample(f"synthetic {i}", lr[i], hr[i], text) for i, text in enumerate(part.texts)]
