"""What `edge.read` leaves behind: its lines, and its pictures."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from edge.ctc import Reading
from edge.files import atomic
from edge.outputs import PICTURE, SIGNATURE, Output, check_outputs
from edge.ui.terminal import escape_controls

SURE_CONFIDENCE, SURE_COLOUR, UNSURE_COLOUR = 0.5, "#14753c", "#bb1f1f"
FORMULA_STARTS = ("=", "+", "-", "@")


def output_line(path: str, text: str, confidence: float, corners: list[list[int]] | None = None) -> str:
    """A row that a CSV reader splits rightly and that a spreadsheet does not run. The JSON has the exact strings."""
    if path.lstrip().startswith((*FORMULA_STARTS, '"')):
        path = f"./{path}"
    if text.lstrip().startswith(FORMULA_STARTS) and not re.fullmatch(r"[+-][0-9.,]*%?", text):
        text = f"'{text}"
    elif text.startswith('"'):
        text = '"' + text.replace('"', '""') + '"'
    cells = [escape_controls(path), escape_controls(text), f"{confidence:.4f}"]
    if corners:
        cells.append(" ".join(f"{x},{y}" for x, y in corners))
    return "\t".join(cells)


def picture_paths(images: list[str], folder: Path, option: str) -> dict[str, Path]:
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
    check_outputs([Output(path, PICTURE, option) for path in paths.values()], [])
    return paths


def save_picture(picture: Image.Image, path: Path) -> None:
    signature = PngInfo()
    signature.add_text("Software", SIGNATURE)
    with atomic(path) as draft:
        picture.save(draft, pnginfo=signature)


def draw_readings(photo: Image.Image, boxes: list[np.ndarray], readings: list[Reading]) -> Image.Image:
    """A copy of the photograph with each box and its text, in red where the reading is unsure."""
    marked = photo.copy()
    pen = ImageDraw.Draw(marked)
    for box, (text, confidence) in zip(boxes, readings, strict=True):
        colour = SURE_COLOUR if confidence >= SURE_CONFIDENCE else UNSURE_COLOUR
        height = min(np.linalg.norm(box[3] - box[0]), np.linalg.norm(box[1] - box[0]))
        pen.polygon(box.flatten().tolist(), outline=colour, width=max(1, round(height / 20)))
        font = ImageFont.load_default(max(11, round(height / 2.5)))
        place = box[0, 0], max(box[:, 1].min(), font.getbbox("Ag")[3])
        pen.rectangle(pen.textbbox(place, text, font, "ld"), colour)
        pen.text(place, text, "white", font, "ld")
    return marked
