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
from edge.train.synthesis.randomness import BatchRandom

CANVAS = (48, 160)
REACH = (CANVAS[0] / SR_SIZE[0], CANVAS[1] / SR_SIZE[1])
FILTERS = (("bicubic", True), ("bilinear", True), ("bilinear", False), ("nearest-exact", False))
SENSOR_FILTERS = 3  # the first three
BICUBIC, NEAREST = 0, 3
APP_FILTERS = (0,) * 7 + (1, 2, 2, 2, 3, 3)  # mostly the protocol's bicubic; apps often do not antialias
CROP_ASPECT = SR_SIZE[1] / SR_SIZE[0]

# Fitted to TextZoom's train2. A pair is a range to draw from, a spread is a standard deviation, and lengths are in
# the canvas's pixels.
KERNEL_POWER = (0.65, 2.5)  # 1 is a Gaussian; less is peaked, and more is like a disk
STRETCH_SPREAD, MOTION_CHANCE, MOTION_SPREAD = 0.12, 0.12, 0.45  # of the logarithm of the kernel's elongation
WIDENING = (0.8, 3.5)  # how much wider a blur becomes when a narrow crop is stretched
SOFT_SIGMA, SOFT_SEVERE_SIGMA, SOFT_SHARPENING = (0.35, 0.6), (0, 0.65), (0, 1.2)  # of a pair's sharp photograph

ASPECT = (0.7, 12)
MIN_SIGMA, SIGMA, HEAVY_BLUR_CHANCE, HEAVY_SIGMA = 0.25, (0.4, 2.6), 0.3, (1.8, 4)
LONG_WORD_ASPECT = 4.5  # longer words are blurred less, or nobody could read them
MISALIGNED_CHANCE, MISALIGNMENT, MISALIGNMENT_PER_SIGMA = 0.45, 0.5, 0.35
LENS_GAMMA = (0.85, 2.2)  # a lens blurs light, not pixel values
SHARPENING_CHANCE, SHARPENING = 0.6, (0, 1.7)
EXPOSURE_CHANCE, CONTRAST_SPREAD, BRIGHTNESS_SPREAD, COLOUR_CAST_SPREAD = 0.5, 0.1, 0.05, 0.02
SENSOR_HEIGHT, DISTANT_CHANCE, DISTANT_HEIGHT, MIN_SENSOR_WIDTH = (11, 44), 0.65, (6.5, 20), 10
CLOSE_HEIGHT, CLOSE_ALIASING_CHANCE = 100, 0.6
NOISE, NOISE_FLOOR = (0.008, 0.12), 0.03  # the first is a share of the contrast plus the second
COLOUR_NOISE_SHARE, COARSE_NOISE_GAIN = (0, 0.8), 2.5
JPEG_CHANCE, JPEG_STEP, JPEG_STEP_GROWTH = 0.35, (0.03, 0.3), 0.5  # a share of the contrast, growing with frequency
NO_JPEG_STEP = 1e-5
MAX_REPEATED_BLURS = 5


def crop(canvas: Tensor) -> Tensor:
    top, left = ((whole - part) // 2 for whole, part in zip(CANVAS, SR_SIZE, strict=True))
    return canvas[..., top:-top, left:-left]


def to_bytes(image: Tensor) -> Tensor:
    return (image.clamp(0, 1) * 255).round() / 255


def blur(
    canvas: Tensor, sigma_y: Tensor, sigma_x: Tensor, shift: Tensor, sharpening: Tensor, random: BatchRandom
) -> Tensor:
    """Kernels run from peaked to disk-like, at any angle. `shift` is N x 2 x 1 x 1, in pixels."""
    y, x = (torch.fft.fftfreq(size, 1 / size, device=canvas.device) for size in CANVAS)
    y, x = (y[:, None] - shift[:, :1]) / sigma_y, (x - shift[:, 1:]) / sigma_x
    angle = random.uniform(0, math.pi)
    stretch = (random.normal(STRETCH_SPREAD) + random.chance(MOTION_CHANCE) * random.normal(MOTION_SPREAD)).exp()
    along, across = (x * angle.cos() + y * angle.sin()) / stretch, (y * angle.cos() - x * angle.sin()) * stretch
    power = random.log_uniform(*KERNEL_POWER)
    kernel = (-(((along**2 + across**2) / (2 * power)) ** power)).flatten(2).softmax(2).view_as(along)
    response = torch.fft.rfft2(kernel)
    response = response * (1 + sharpening * (1 - response.abs()))
    return torch.fft.irfft2(torch.fft.rfft2(canvas) * response, CANVAS)


def soften(canvas: Tensor, aspect: Tensor, severity: Tensor, random: BatchRandom) -> Tensor:
    """Even the sharp photograph of a pair is softer than rendered text."""
    sigma = random.uniform(*SOFT_SIGMA) + severity * random.uniform(*SOFT_SEVERE_SIGMA)
    no_shift, widening = torch.zeros_like(sigma).expand(-1, 2, 1, 1), (CROP_ASPECT / aspect).clamp(*WIDENING)
    return blur(canvas, sigma, sigma * widening, no_shift, random.uniform(*SOFT_SHARPENING), random).clamp(0, 1)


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
    step = step * (1 + JPEG_STEP_GROWTH * (y[:, None] + x))
    grey = image.mean(1, keepdim=True)
    return image - grey + rows.T @ (((rows @ grey @ columns.T) / step).round() * step) @ columns


def through_lens(canvas: Tensor, aspect: Tensor, severity: Tensor, random: BatchRandom) -> Tensor:
    """The crop, out of focus and a little out of place."""
    sigma = torch.lerp(random.uniform(*SIGMA), random.uniform(*HEAVY_SIGMA), random.chance(HEAVY_BLUR_CHANCE))
    sigma = MIN_SIGMA + severity * sigma * (LONG_WORD_ASPECT / aspect).clamp(max=1) ** 0.5
    widening = CROP_ASPECT / aspect  # the lens blurs all directions alike, and the stretch to 4:1 comes after it
    misalignment = random.chance(MISALIGNED_CHANCE) * severity * (MISALIGNMENT + MISALIGNMENT_PER_SIGMA * sigma)
    shift = random.normal(1, 2) * misalignment * torch.cat([torch.ones_like(widening), widening.sqrt()], 1)
    gamma = random.log_uniform(*LENS_GAMMA)
    sharpening = random.chance(SHARPENING_CHANCE) * random.uniform(*SHARPENING)
    light = crop(blur(canvas**gamma, sigma, sigma * widening.clamp(max=WIDENING[1]), shift, sharpening, random))
    return light.clamp(min=1e-5) ** (1 / gamma)


def misexpose(image: Tensor, severity: Tensor, random: BatchRandom) -> Tensor:
    mean, amount = image.mean((2, 3), keepdim=True), random.chance(EXPOSURE_CHANCE) * severity
    contrast_gain = 1 + amount * random.normal(CONTRAST_SPREAD)
    brightness_gain = 1 + amount * (random.normal(BRIGHTNESS_SPREAD) + random.normal(COLOUR_CAST_SPREAD, 3))
    return (image - mean) * contrast_gain + mean * brightness_gain


def add_noise(image: Tensor, contrast: Tensor, random: BatchRandom) -> Tensor:
    """A sensor's grain, and then JPEG's rounding."""
    grain = torch.randn_like(image[:, :1]) + random.uniform(*COLOUR_NOISE_SHARE) * torch.randn_like(image)
    grain = torch.lerp(grain, COARSE_NOISE_GAIN * F.avg_pool2d(grain, 3, 1, 1), random.uniform())
    image = image + grain * random.log_uniform(*NOISE) * (contrast + NOISE_FLOOR)
    return compress(image, NO_JPEG_STEP + random.chance(JPEG_CHANCE) * random.log_uniform(*JPEG_STEP) * contrast)


def camera(canvas: Tensor, aspect: Tensor, severity: Tensor, close: Tensor | float, random: BatchRandom) -> Tensor:
    """The 16 x 64 image.

    `aspect` is the crop's shape before stretching, `severity` in [0, 1] scales the blur, and `close` is the chance
    that a sharp crop is far larger than the input.
    """
    aspect = aspect.clamp(*ASPECT)
    image = through_lens(canvas, aspect, severity, random)
    contrast = (canvas - image.mean((2, 3), keepdim=True)).square().mean((1, 2, 3), keepdim=True).sqrt()
    image = misexpose(image, severity, random)

    # The sensor sees the word at its own size, and adds noise there; then the app stretches that to 64 x 16.
    near, distant = random.uniform(*SENSOR_HEIGHT), random.uniform(*DISTANT_HEIGHT)
    height = torch.lerp(near, distant, random.chance(DISTANT_CHANCE * severity))
    is_close = random.chance(close) * (severity == 0)
    height = height + is_close * CLOSE_HEIGHT
    sizes = height.clamp(max=SR_SIZE[0]), (height * aspect).clamp(MIN_SENSOR_WIDTH, SR_SIZE[1])
    sensor_filter = random.choice(SENSOR_FILTERS)
    app_filter = torch.tensor(APP_FILTERS, device=canvas.device)[random.choice(len(APP_FILTERS))]
    # Without antialiasing, any filter only picks points from a large crop.
    close_filter = torch.where(random.chance(CLOSE_ALIASING_CHANCE) > 0, NEAREST, BICUBIC)
    app_filter = torch.where(is_close.flatten() > 0, close_filter.flatten(), app_filter)
    to_sensor, to_input = [], []
    for full, size in zip(SR_SIZE, sizes, strict=True):
        (shrink, fit), length = _resizers(full, canvas.device), size.flatten().long()
        to_sensor.append(shrink[sensor_filter, length, None])
        to_input.append(fit[app_filter, length, None])
    image = add_noise(_transform(to_sensor[0], image, to_sensor[1]), contrast, random)
    return to_bytes(_transform(to_input[0], image, to_input[1]))


def _transform(rows: Tensor, image: Tensor, columns: Tensor) -> Tensor:
    return rows @ (image.flatten(1, 2) @ columns[:, 0].mT).unflatten(1, image.shape[1:3])


def halve(image: Tensor) -> Tensor:
    return to_bytes(F.interpolate(image, LR_SIZE, mode="bicubic", antialias=True))


def repeated_blur(canvas: Tensor, random: BatchRandom) -> Tensor:
    """Text Gestalt's degradation: one to five blurs, each of one of four kinds, then bicubic halving.

    The kinds are Gaussian, box, and motion along each axis.
    """
    flat = torch.ones(5, device=canvas.device)
    bell, point = (flat.new_tensor(taps) for taps in ([1, 4, 6, 4, 1], [0, 0, 1, 0, 0]))
    kinds = torch.stack(
        [a.outer(b) / (a.sum() * b.sum()) for a, b in ((bell, bell), (flat, flat), (point, flat), (flat, point))]
    )
    repeats = random.choice(MAX_REPEATED_BLURS).view(-1, 1, 1, 1)
    for done in range(MAX_REPEATED_BLURS):
        kernels = kinds[random.choice(len(kinds))].repeat_interleave(3, 0)[:, None]
        blurred = F.conv2d(F.pad(canvas, (2,) * 4, "replicate").flatten(0, 1), kernels, groups=len(kernels))
        canvas = torch.where(done <= repeats, blurred.view_as(canvas), canvas)
    return halve(crop(canvas))
