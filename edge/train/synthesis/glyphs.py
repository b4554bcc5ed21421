"""Every character of every font, drawn once, so that words can be laid out by tensor operations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader

from edge.errors import InputError

EM, CELL, ORIGIN = 32, 48, (8, 35)  # pixels: the font size, a glyph's square, and its pen position there
INK = 64  # the least value, out of 255, that counts as ink
# A font's weight: its likeness to the average face to this power, times its boldness squared, which is capped.
MIN_LIKENESS, LIKENESS_POWER, MAX_BOLDNESS = 0.45, 6, 1.3
FONTS_PER_WORKER = 50
MAX_GLYPHS = 500_000  # 1.2 GB
SYSTEM_FOLDERS = ("/usr/share/fonts", "/usr/share/texmf/fonts", "/System/Library/Fonts", "/Library/Fonts")


@dataclass(frozen=True)
class Glyphs:
    """Indexed by font, then by CTC class; class 0, the blank, has no ink."""

    columns: Tensor  # fonts x classes x CELL x CELL, uint8, a column at a time
    advances: Tensor
    boxes: Tensor  # left, top, right and bottom of the ink, in the cell
    missing: Tensor
    weights: Tensor  # how often to use each font

    def to(self, device: torch.device) -> "Glyphs":
        return Glyphs(*(tensor.to(device) for tensor in vars(self).values()))


def find_fonts(folders: Sequence[Path] | None) -> list[Path]:
    places = folders or [Path(folder) for folder in SYSTEM_FOLDERS]
    fonts = sorted(
        path for place in places for path in place.rglob("*") if path.suffix.lower() in (".otf", ".ttf", ".ttc")
    )
    if folders and not fonts:
        raise InputError(f"there are no .ttf or .otf fonts in {', '.join(map(str, folders))}.")
    return fonts


@dataclass(frozen=True)
class _Drawings(torch.utils.data.Dataset):
    """A data set only so that torch's workers draw the fonts side by side."""

    fonts: list[Path | None]
    alphabet: str

    def __len__(self) -> int:
        return len(self.fonts)

    def __getitem__(self, index: int) -> tuple[str, bytes, list[float]]:
        try:
            path = self.fonts[index]
            font = (
                ImageFont.truetype(path, EM, layout_engine=ImageFont.Layout.BASIC)
                if path
                else ImageFont.load_default(EM)
            )
            assert isinstance(font, ImageFont.FreeTypeFont)
            undefined, empty = self.draw(font, "\U0010ffff"), bytes(CELL * CELL)
            cells = [
                cell if (cell := self.draw(font, character)) != undefined else empty for character in self.alphabet
            ]
            return font.getname()[0] or "", b"".join([empty, *cells]), [0, *map(font.getlength, self.alphabet)]
        except OSError:  # a bitmap or damaged font
            return "", bytes(CELL * CELL * (len(self.alphabet) + 1)), [0] * (len(self.alphabet) + 1)

    @staticmethod
    def draw(font: ImageFont.FreeTypeFont, character: str) -> bytes:
        cell = Image.new("L", (CELL, CELL))
        ImageDraw.Draw(cell).text(ORIGIN, character, 255, font, anchor="ls")
        return cell.transpose(Image.Transpose.TRANSPOSE).tobytes()


def _extent(has_ink: Tensor) -> tuple[Tensor, Tensor]:
    return has_ink.byte().argmax(-1), CELL - has_ink.flip(-1).byte().argmax(-1)


def _shapes(columns: Tensor, boxes: Tensor) -> Tensor:
    """Each glyph of one font, cropped to its ink, as a unit vector: the product of two says how alike they look."""
    left, top, right, bottom = (boxes.float() / CELL).unbind(-1)
    zero = torch.zeros_like(left)
    crop = torch.stack([bottom - top, zero, top + bottom - 1, zero, right - left, left + right - 1], -1).view(-1, 2, 3)
    grid = F.affine_grid(crop, [len(crop), 1, 24, 24], align_corners=False)
    pixels = F.avg_pool2d(F.grid_sample(columns[:, None].float(), grid, align_corners=False), 3).flatten(1)
    return F.normalize(pixels - pixels.mean(1, keepdim=True))


def draw_glyphs(fonts: Sequence[Path], alphabet: str) -> Glyphs:
    """Draws Pillow's own font too, so that a machine with no fonts can train."""
    if len(fonts) * len(alphabet) > MAX_GLYPHS:
        raise InputError(f"{len(fonts)} fonts of {len(alphabet)} characters are too many. Name fewer with --fonts.")
    workers = min(torch.get_num_threads(), len(fonts) // FONTS_PER_WORKER)
    drawings = DataLoader(_Drawings([None, *fonts], alphabet), None, num_workers=workers, generator=torch.Generator())
    families, cells, advances = zip(*drawings, strict=True)
    columns = torch.from_numpy(np.frombuffer(bytearray().join(cells), np.uint8)).view(len(cells), -1, CELL, CELL)
    (left, right), (top, bottom) = _extent(columns.amax(-1) > INK), _extent(columns.amax(-2) > INK)
    boxes = torch.stack([left, top, right, bottom], -1)
    is_space = torch.tensor([True, *map(str.isspace, alphabet)])
    missing = (columns.flatten(2).amax(2) <= INK) & ~is_space
    boxes[:, is_space] = torch.tensor([ORIGIN[0], ORIGIN[1] - 1, ORIGIN[0] + 1, ORIGIN[1]])

    # Symbol fonts draw other things in the letters' places, and some fonts draw capitals for small letters.
    shapes = torch.stack([_shapes(*font) for font in zip(columns, boxes, strict=True)])
    typical = F.normalize((shapes * ~missing[..., None]).sum(0), dim=-1)
    drawn = ~missing & ~is_space
    likeness = ((shapes * typical).sum(-1) * drawn).sum(1) / drawn.sum(1).clamp(min=1)
    if telling := [c for c in "abdeghnqrt" if c in alphabet and c.upper() in alphabet]:
        small, capital = ([alphabet.index(case(c)) + 1 for c in telling] for case in (str.lower, str.upper))
        all_capitals = (shapes[:, small] * (typical[capital] - typical[small])).sum((1, 2)) > 0
        missing |= all_capitals[:, None] & torch.tensor([False, *map(str.islower, alphabet)])
    # Signs and labels favour plain faces that are not hairlines, and no family should count twenty times.
    ink = columns.flatten(1).sum(1) / drawn.sum(1).clamp(min=1)
    sizes = Counter(families)
    weights = (likeness > MIN_LIKENESS) * likeness**LIKENESS_POWER * (ink / ink.median()).clamp(max=MAX_BOLDNESS) ** 2
    weights /= torch.tensor([sizes[family] for family in families]).sqrt()
    return Glyphs(columns, torch.tensor(advances, dtype=torch.float32), boxes.float(), missing, weights)
