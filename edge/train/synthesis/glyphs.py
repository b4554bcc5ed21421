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
from edge.train.synthesis.segments import FACES, SegmentFace
from edge.train.synthesis.styles import Style

EM, CELL, ORIGIN = 32, 48, (8, 35)  # pixels: the font size, a glyph's square, and its pen position there
INK = 64  # the least value, out of 255, that counts as ink
# A font's weight for a style: its likeness to the average face to the first power, times its boldness to the second.
FONT_TASTES = {Style.WORD: (5, 2), Style.SIGN: (-0.5, 1), Style.RECEIPT: (5, 0.5), Style.PLATE: (4, 1)}
MIN_LIKENESS, MAX_BOLDNESS = 0.24, 1.3  # script faces begin about there; below are dingbats
MONOSPACE_RECEIPT_WEIGHT = 10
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
    weights: Tensor  # styles x fonts: how often to use each

    def drawable(self, alphabet: str) -> str:
        """The characters that some font has, not counting the seven-segment faces."""
        lacking = self.missing[: -len(FACES)].all(0)[1:]
        return "".join(character for character, is_lacking in zip(alphabet, lacking, strict=True) if not is_lacking)

    def to(self, device: torch.device) -> Glyphs:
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


def _segment_drawings(alphabet: str) -> list[tuple[str, bytes, list[float]]]:
    def cell(face: SegmentFace, character: str) -> bytes:
        return face.draw(character, CELL, ORIGIN).transpose(Image.Transpose.TRANSPOSE).tobytes()

    return [
        ("", bytes(CELL * CELL) + b"".join(cell(face, c) for c in alphabet), [0, *map(face.advance, alphabet)])
        for face in FACES
    ]


def _judge_faces(columns: Tensor, boxes: Tensor, drawn: Tensor, alphabet: str) -> tuple[Tensor, Tensor]:
    """Each font's likeness to the average face, which is low for symbols, and whether it has only capitals."""
    shapes = torch.stack([_shapes(*font) for font in zip(columns, boxes, strict=True)])
    typical = F.normalize((shapes * drawn[..., None]).sum(0), dim=-1)
    likeness = ((shapes * typical).sum(-1) * drawn).sum(1) / drawn.sum(1).clamp(min=1)
    telling = [c for c in "abdeghnqrt" if c in alphabet and c.upper() in alphabet]
    small, capital = ([alphabet.index(case(c)) + 1 for c in telling] for case in (str.lower, str.upper))
    return likeness, (shapes[:, small] * (typical[capital] - typical[small])).sum((1, 2)) > 0


def _font_weights(likeness: Tensor, ink: Tensor, is_monospace: Tensor, families: Sequence[str]) -> Tensor:
    """Styles x (fonts, then segment faces). No family counts twenty times for having twenty faces."""
    sizes, boldness = Counter(families), (ink / ink.median()).clamp(max=MAX_BOLDNESS)
    is_latin = torch.tensor(["symbol" not in family.lower() for family in families])  # those draw Greek for a to z
    usable = is_latin * (likeness > MIN_LIKENESS) / torch.tensor([sizes[family] for family in families]).sqrt()
    likeness = likeness.clamp(min=MIN_LIKENESS)
    weights = torch.zeros(len(Style), len(families) + len(FACES))
    for style, (likeness_power, boldness_power) in FONT_TASTES.items():
        weights[style, : len(families)] = usable * likeness**likeness_power * boldness**boldness_power
    weights[Style.RECEIPT, : len(families)] *= torch.where(is_monospace, MONOSPACE_RECEIPT_WEIGHT, 1)
    weights[Style.DISPLAY, len(families) :] = 1
    return weights


def draw_glyphs(fonts: Sequence[Path], alphabet: str) -> Glyphs:
    """Draws Pillow's own font too, so that a machine with no fonts can train, and last the seven-segment faces."""
    if len(fonts) * len(alphabet) > MAX_GLYPHS:
        raise InputError(f"{len(fonts)} fonts of {len(alphabet)} characters are too many. Name fewer with --fonts.")
    workers = min(torch.get_num_threads(), len(fonts) // FONTS_PER_WORKER)
    drawings = DataLoader(_Drawings([None, *fonts], alphabet), None, num_workers=workers, generator=torch.Generator())
    families, cells, widths = zip(*drawings, *_segment_drawings(alphabet), strict=True)
    columns = torch.from_numpy(np.frombuffer(bytearray().join(cells), np.uint8)).view(len(cells), -1, CELL, CELL)
    (left, right), (top, bottom) = _extent(columns.amax(-1) > INK), _extent(columns.amax(-2) > INK)
    boxes, advances = torch.stack([left, top, right, bottom], -1), torch.tensor(widths, dtype=torch.float32)
    is_space = torch.tensor([True, *map(str.isspace, alphabet)])
    missing = (columns.flatten(2).amax(2) <= INK) & ~is_space
    boxes[:, is_space] = torch.tensor([ORIGIN[0], ORIGIN[1] - 1, ORIGIN[0] + 1, ORIGIN[1]])

    real = slice(-len(FACES))
    drawn = (~missing & ~is_space)[real]
    likeness, has_only_capitals = _judge_faces(columns[real], boxes[real], drawn, alphabet)
    missing[real] |= has_only_capitals[:, None] & torch.tensor([False, *map(str.islower, alphabet)])
    ink = torch.stack([font.sum() for font in columns[real]]) / drawn.sum(1).clamp(min=1)
    is_monospace = ((advances[real] != advances[real, 1:2]) & drawn).sum(1) <= 2  # a few signs may be wider
    weights = _font_weights(likeness, ink, is_monospace, families[real])
    return Glyphs(columns, advances, boxes.float(), missing, weights)
