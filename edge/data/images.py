"""Images as people save them -> RGB pixels at the protocol's sizes."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edge.errors import InputError

MAX_PIXELS = 80_000_000
SUFFIXES = (".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # not EPS, which Pillow hands to Ghostscript

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray


def open_image(source: Source, name: str | None = None) -> Image.Image:
    """An upright RGB image from a file, encoded bytes, a Pillow image or an H x W (x C) array."""
    name = name or (os.fspath(source) if isinstance(source, str | os.PathLike) else "the image")
    if not isinstance(source, str | os.PathLike | bytes | Image.Image | np.ndarray):
        raise InputError(f"an image is a path, bytes, a Pillow image or a NumPy array, not a {type(source).__name__}.")
    try:
        if isinstance(source, np.ndarray):
            return _to_rgb(_from_array(source))
        if isinstance(source, Image.Image):
            return _to_rgb(source)
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            return _to_rgb(image)
    except UnidentifiedImageError as error:
        raise InputError(f"cannot read {name}: it is not an image in one of {', '.join(FORMATS)}") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"cannot read {name}: it is over the limit of {MAX_PIXELS:,} pixels. Crop it.") from error
    except (OSError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"an array must be H x W, or H x W x 1, 3 or 4, not {pixels.shape}")
    peak = 1 if pixels.dtype.kind in "fb" else 65535 if pixels.dtype == np.uint16 else 255
    if not 0 <= pixels.min() <= pixels.max() <= peak:
        raise ValueError(f"an array of {pixels.dtype} must lie in [0, {peak}]")
    levels = np.rint(pixels * (255 / peak)).astype(np.uint8)
    return Image.fromarray(levels[..., 0] if levels.shape[2:] == (1,) else levels)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        pixels = np.asarray(image)
        peak = 1 if image.mode == "F" and pixels.max() <= 1 else 255 if pixels.max() <= 255 else 65535
        image = _from_array(np.clip(pixels / peak, 0, 1))
    return _flattened(image.convert("RGBA")) if image.has_transparency_data else image.convert("RGB")


def _flattened(image: Image.Image) -> Image.Image:
    """Put a transparent image on a ground against which its text shows."""
    alpha = image.getchannel("A")
    coverage = np.dot(alpha.histogram(), np.arange(256)) / (255 * image.width * image.height)
    greys = np.array(image.convert("L").histogram(alpha))
    median = int(np.searchsorted(greys.cumsum(), greys.sum() / 2))
    # A nearly opaque image has a ground of its own, which we continue. Otherwise what is visible is the ink.
    ground = median if coverage > 0.8 else 0 if median > 127 else 255
    return Image.alpha_composite(Image.new("RGBA", image.size, (ground, ground, ground, 255)), image).convert("RGB")


def fit(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """Stretch to (height, width) as the papers do, with Pillow's bicubic filter: uint8, 3 x H x W."""
    return np.asarray(image.resize(size[::-1], Image.Resampling.BICUBIC)).transpose(2, 0, 1)


def to_float(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels, np.float32) / 255


def to_picture(values: np.ndarray) -> Image.Image:
    """3 x H x W in about [0, 1] -> a Pillow image."""
    return _from_array(np.nan_to_num(values).clip(0, 1).transpose(1, 2, 0))


def images_in(folder: Path) -> list[Path]:
    """The images in and under a folder, without hidden files such as the ._ twins that macOS leaves."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )
