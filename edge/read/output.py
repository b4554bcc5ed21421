"""What `edge.read` leaves behind: its lines, and the enlarged images."""

import re
from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import PngInfo

from edge.data.images import to_picture
from edge.files import atomic
from edge.outputs import SIGNATURE, SR_IMAGE, Output, check_outputs
from edge.ui.terminal import escape_controls

FORMULA_STARTS = ("=", "+", "-", "@")


def output_line(path: str, text: str, confidence: float) -> str:
    """A row that a CSV reader splits rightly and that a spreadsheet does not run. The JSON has the exact strings."""
    if path.lstrip().startswith((*FORMULA_STARTS, '"')):
        path = f"./{path}"
    if text.lstrip().startswith(FORMULA_STARTS) and not re.fullmatch(r"[+-][0-9.,]*%?", text):
        text = f"'{text}"
    elif text.startswith('"'):
        text = '"' + text.replace('"', '""') + '"'
    return f"{escape_controls(path)}\t{escape_controls(text)}\t{confidence:.4f}"


def sr_paths(images: list[str], folder: Path) -> dict[str, Path]:
    """A PNG in `folder` for each image. Equal names get a number, and nothing but an earlier one is replaced."""
    taken = {str(Path(image).resolve()).lower() for image in images}
    paths, repeats = {}, dict.fromkeys((Path(image).stem for image in images), 1)
    for image in dict.fromkeys(images):
        stem = Path(image).stem
        path = folder / f"{stem}.png"
        while str(path.resolve()).lower() in taken:
            repeats[stem] += 1
            path = folder / f"{stem}-{repeats[stem]}.png"
        taken.add(str(path.resolve()).lower())
        paths[image] = path
    check_outputs([Output(path, SR_IMAGE, "--save-sr") for path in paths.values()], [])
    return paths


def save_sr(sr: np.ndarray, path: Path) -> None:
    signature = PngInfo()
    signature.add_text("Software", SIGNATURE)
    with atomic(path) as draft:
        to_picture(sr).save(draft, pnginfo=signature)
