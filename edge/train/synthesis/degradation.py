"""From a sharp picture to what a distant camera and an app's resize make of it. All of it is batched.

Pictures come on a canvas with a margin around the 32 x 128 crop, so that blur brings in what lies outside.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from edge.contract import LR_SIZE, SR_SIZE
from edge.models.layers.resize import resize_matrix
from edge.train.synthesis.randomness import Dice

CANVAS = (48, 160)
REACH = (CANVAS[0] / SR_SIZE[0], CANVAS[1] / SR_SIZE[1])
FILTERS = (("bicubic", True), ("bilinear", True), ("bilinear", False), ("nearest-exact", False))


def crop(canvas: Tensor) -> Tensor:
    top, left = ((whole - part) // 2 for whole, part in zip(CANVAS, SR_SIZE, strict=True))
    return canvas[..., top:-top, left:-left]


def to_bytes(image: Tensor) -> Tensor:
    return (image.clamp(0, 1) * 255).round() / 255


def blur(canvas: Tensor, sigma_y: Tensor, sigma_x: Tensor, shift: Tensor, sharpening: Tensor, dice: Dice) -> Tensor:
    """Kernels run from peaked to disk-like, at any angle. `shift` is N x 2 x 1 x 1, in pixels."""
    y, x = (torch.fft.fftfreq(size, 1 / size, device=canvas.device) for size in CANVAS)
    y, x = (y[:, None] - shift[:, :1]) / sigma_y, (x - shift[:, 1:]) / sigma_x
    angle, stretch = dice.uniform(0, math.pi), (dice.normal(0.12) + dice.chance(0.12) * dice.normal(0.45)).exp()
    along, across = (x * angle.cos() + y * angle.sin()) / stretch, (y * angle.cos() - x * angle.sin()) * stretch
    power = dice.log_uniform(0.65, 2.5)
    kernel = (-(((along**2 + across**2) / (2 * power)) ** power)).flatten(2).softmax(2).view_as(along)
    response = torch.fft.rfft2(kernel)
    response = response * (1 + sharpening * (1 - response.abs()))
    return torch.fft.irfft2(torch.fft.rfft2(canvas) * response, CANVAS)


def soften(canvas: Tensor, aspect: Tensor, severity: Tensor) -> Tensor:
    """Even the sharp photograph of a pair is softer than rendered text."""
    dice = Dice(len(canvas), canvas.device)
    sigma = dice.uniform(0.35, 0.6) + severity * dice.uniform(0, 0.65)
    nothing = torch.zeros_like(sigma)
    widening = (4 / aspect).clamp(0.8, 3.5)
    return blur(canvas, sigma, sigma * widening, nothing.expand(-1, 2, 1, 1), dice.uniform(0, 1.2), dice).clamp(0, 1)


@cache
def _resizers(full: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Matrices by filter and length: from `full` pixels to that length (zero-padded), and on to half of `full`."""
    shrink, fit = torch.zeros(2, len(FILTERS), full + 1, full, full)
    for index, (mode, antialias) in enumerate(FILTERS):
        for length in range(2, full + 1):
            for matrices, source, target in ((shrink, full, length), (fit, length, full // 2)):
                matrices[index, length, :target, :source] = resize_matrix(source, target, mode, antialias=antialias)
    return shrink.to(device), fit[:, :, : full // 2].contiguous().to(device)


@cache
def _block_cosines(size: int, device: torch.device) -> Tensor:
    k = torch.arange(8.0)
    basis = F.normalize(torch.cos(math.pi * k[:, None] * (k + 0.5) / 8))
    return torch.block_diag(*[basis] * (size // 8)).to(device)


def compress(image: Tensor, step: Tensor) -> Tensor:
    """JPEG's kind of damage: the 8 x 8 cosine coefficients are rounded, the finer ones more coarsely."""
    rows, columns = (_block_cosines(size, image.device) for size in image.shape[2:])
    y, x = (torch.arange(size, device=image.device) % 8 for size in image.shape[2:])
    step = step * (1 + 0.5 * (y[:, None] + x))
    grey = image.mean(1, keepdim=True)
    return image - grey + rows.T @ (((rows @ grey @ columns.T) / step).round() * step) @ columns


def camera(canvas: Tensor, aspect: Tensor, severity: Tensor) -> Tensor:
    """The 16 x 64 image. `aspect` is the crop's shape before stretching, and `severity` in [0, 1] scales the blur."""
    dice = Dice(len(canvas), canvas.device)
    aspect = aspect.clamp(0.7, 12)
    spread = torch.lerp(dice.uniform(0.4, 2.6), dice.uniform(1.8, 4), dice.chance(0.3))
    sigma = 0.25 + severity * spread * (4.5 / aspect).clamp(max=1) ** 0.5
    widening = 4 / aspect  # the lens blurs all directions alike, and the stretch to 4:1 comes after it
    astray = dice.chance(0.45) * severity * (0.5 + 0.35 * sigma)
    shift = dice.normal(1, 2) * astray * torch.cat([torch.ones_like(widening), widening.sqrt()], 1)
    gamma = dice.log_uniform(0.85, 2.2)
    sharpening = dice.chance(0.6) * dice.uniform(0, 1.7)
    image = crop(blur(canvas**gamma, sigma, sigma * widening.clamp(max=3.5), shift, sharpening, dice))
    image = image.clamp(min=1e-5) ** (1 / gamma)

    mean = image.mean((2, 3), keepdim=True)
    contrast = (canvas - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
    exposure = dice.chance(0.5) * severity
    image = (image - mean) * (1 + exposure * dice.normal(0.1)) + mean * (
        1 + exposure * (dice.normal(0.05) + dice.normal(0.02, 3))
    )

    # The sensor sees the word at its own size, and adds noise there; then the app stretches that to 64 x 16.
    height = torch.lerp(dice.uniform(11, 44), dice.uniform(6.5, 20), dice.chance(0.65) * (severity > 0))
    sizes = height.clamp(max=SR_SIZE[0]), (height * aspect).clamp(10, SR_SIZE[1])
    sensor = dice.choice(3)
    app = (dice.choice(13) // 2 - 3).clamp(min=0)  # mostly the protocol's bicubic
    (shrink_y, fit_y), (shrink_x, fit_x) = (
        (shrink[sensor, size.flatten().long(), None], fit[app, size.flatten().long(), None])
        for (shrink, fit), size in zip((_resizers(full, canvas.device) for full in SR_SIZE), sizes, strict=True)
    )
    image = _transform(shrink_y, image, shrink_x)
    grain = torch.randn_like(image[:, :1]) + dice.uniform(0, 0.8) * torch.randn_like(image)
    grain = torch.lerp(grain, 2.5 * F.avg_pool2d(grain, 3, 1, 1), dice.uniform())
    image = image + grain * dice.log_uniform(0.008, 0.12) * (contrast + 0.03)
    image = compress(image, 1e-5 + dice.chance(0.35) * dice.log_uniform(0.03, 0.3) * contrast)
    return to_bytes(_transform(fit_y, image, fit_x))


def _transform(rows: Tensor, image: Tensor, columns: Tensor) -> Tensor:
    return rows @ (image.flatten(1, 2) @ columns[:, 0].mT).unflatten(1, image.shape[1:3])


def halve(image: Tensor) -> Tensor:
    return to_bytes(F.interpolate(image, LR_SIZE, mode="bicubic", antialias=True))


def repeated_blur(canvas: Tensor) -> Tensor:
    """Text Gestalt's degradation: one to five blurs, each of one of four kinds, then bicubic halving.

    The kinds are Gaussian, box, and motion along each axis.
    """
    dice = Dice(len(canvas), canvas.device)
    flat = torch.ones(5, device=canvas.device)
    bell, point = (flat.new_tensor(taps) for taps in ([1, 4, 6, 4, 1], [0, 0, 1, 0, 0]))
    kinds = torch.stack(
        [a.outer(b) / (a.sum() * b.sum()) for a, b in ((bell, bell), (flat, flat), (point, flat), (flat, point))]
    )
    repeats = dice.choice(5).view(-1, 1, 1, 1)
    for done in range(5):
        kernels = kinds[dice.choice(4)].repeat_interleave(3, 0)[:, None]
        blurred = F.conv2d(F.pad(canvas, (2,) * 4, "replicate").flatten(0, 1), kernels, groups=len(kernels))
        canvas = torch.where(done <= repeats, blurred.view_as(canvas), canvas)
    return halve(crop(canvas))
