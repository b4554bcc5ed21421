"""Images as people save them -> RGB pixels at the protocol's sizes."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edge.errors import InputError, some_of
from edge.ui.terminal import say

MAX_PIXELS = 80_000_000
SUFFIXES = tuple(".avif .bmp .gif .heic .heif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split())
UNREAD_SUFFIXES = tuple(".arw .cr2 .cr3 .dng .ico .j2k .jp2 .jxl .nef .pbm .pcx .pdf .psd .svg .tga".split())
IMAGE_FORMATS = (
    "PNG",
    "JPEG",
    "BMP",
    "GIF",
    "TIFF",
    "WEBP",
    "PPM",
    "AVIF",
)  # not EPS, which Pillow hands to Ghostscript

ImageSource = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray


def is_one_image(source: object) -> bool:
    if isinstance(source, np.ndarray):
        return source.ndim != 4
    return isinstance(source, str | os.PathLike | bytes | Image.Image) or hasattr(source, "read")


def _open_encoded(file: Any) -> Image.Image:
    try:
        return Image.open(file, formats=IMAGE_FORMATS)
    except UnidentifiedImageError:
        from pillow_heif import register_heif_opener  # only now, so that a server need not have it

        register_heif_opener()
        return Image.open(file, formats=["HEIF"])


def name_of(source: ImageSource, index: int = 0) -> str:
    """For messages: an image's path or, without one, its place among the caller's images."""
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(path) if isinstance(path, str | os.PathLike) else f"the image at index {index}"


def open_image(source: ImageSource, name: str | None = None) -> Image.Image:
    """An upright RGB image from a path, an open file, encoded bytes, a Pillow image or an H x W (x C) array."""
    name = name or name_of(source)
    if not is_one_image(source) or isinstance(source, io.TextIOBase):
        kinds = "a path, a file opened with 'rb', bytes, a Pillow image or an H x W (x C) array"
        raise InputError(f"cannot read {name}: it is a {type(source).__name__}, not {kinds}.")
    try:
        if isinstance(source, np.ndarray):
            return _to_rgb(_from_array(source))
        if isinstance(source, Image.Image):
            return _to_rgb(source)
        encoded = source.read() if hasattr(source, "read") else source
        with _open_encoded(io.BytesIO(encoded) if isinstance(encoded, bytes) else encoded) as image:
            return _to_rgb(image)
    except UnidentifiedImageError as error:
        raise InputError(
            f"cannot read {name}: it is not an image in one of {', '.join(IMAGE_FORMATS)}, HEIC"
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(f"cannot read {name}: it is over the limit of {MAX_PIXELS:,} pixels. Crop it.") from error
    except ModuleNotFoundError as error:
        raise InputError(f"cannot read {name}: if it is HEIC, install pillow-heif; else it is not an image") from error
    except Exception as error:  # each of Pillow's decoders has errors of its own for a damaged file
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise InputError(f"cannot read {name}: {reason}") from error


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"an array must be H x W, or H x W x 1, 3 or 4, not {pixels.shape}")
    if not pixels.size:
        raise ValueError("it has no pixels")
    peak = 1 if pixels.dtype.kind in "fb" else 65535 if pixels.dtype == np.uint16 else 255
    if not 0 <= pixels.min() <= pixels.max() <= peak:
        raise ValueError(f"an array of {pixels.dtype} must lie in [0, {peak}]")
    levels = pixels if pixels.dtype == np.uint8 else np.rint(pixels * (255 / peak)).astype(np.uint8)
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


def resize_pixels(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """Stretch to (height, width) as the papers do, with Pillow's bicubic filter: uint8, 3 x H x W."""
    # Rows first. Each pass rounds, and newer releases of Pillow would choose the order by the image's shape.
    for step in (size[1], image.height), size[::-1]:
        image = image.resize(step, Image.Resampling.BICUBIC)
    return np.asarray(image).transpose(2, 0, 1)


def to_float(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels, np.float32) / 255


def to_picture(values: np.ndarray) -> Image.Image:
    """3 x H x W in about [0, 1] -> a Pillow image."""
    return _from_array(np.nan_to_num(values).clip(0, 1).transpose(1, 2, 0))


def _is_hidden(name: str) -> bool:
    """Such as the ._ twins that macOS leaves."""
    return name.startswith((".", "__MACOSX"))


def subfolders(folder: Path) -> list[Path]:
    """Linked ones too, unless the link leads back up."""
    with os.scandir(folder) as entries:
        children = sorted(folder / entry.name for entry in entries if entry.is_dir() and not _is_hidden(entry.name))
    return [
        child
        for child in children
        if not child.is_symlink() or not any(above.resolve().is_relative_to(child.resolve()) for above in child.parents)
    ]


def _files_in(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        yield from (folder / entry.name for entry in entries if not entry.is_dir() and not _is_hidden(entry.name))
    for child in subfolders(folder):
        yield from _files_in(child)


def images_in(folder: Path, quiet: bool = False) -> list[Path]:
    """The images in and under a folder, without hidden files. Unless `quiet`, it names pictures that we cannot read."""
    files = sorted(_files_in(folder))
    if not quiet and (unread := [path for path in files if path.suffix.lower() in UNREAD_SUFFIXES]):
        say(f"Passed over, since their format is not read here: {some_of(unread)}. Save them as PNG.")
    return [path for path in files if path.suffix.lower() in SUFFIXES]
