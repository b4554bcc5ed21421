"""Seven-segment faces, drawn here because meters and clocks show them and font collections seldom have one."""

from dataclasses import dataclass
from itertools import product

from PIL import Image, ImageDraw

# Segments a to f go clockwise from the top, and g is the middle.
LIT = dict(
    pair.split(":")
    for pair in """0:abcdef 1:bc 2:abdeg 3:abcdg 4:bcfg 5:acdfg 6:acdefg 7:abc 8:abcdefg 9:abcdfg -:g
    A:abcefg C:adef E:adefg F:aefg H:bcefg L:def P:abefg U:bcdef""".split()
)
OTHER_FORMS = {"6": "cdefg", "7": "abcf", "9": "abcfg"}
# Each segment's ends, in widths and heights of a digit, from its bottom left.
ENDS = {
    "a": ((0, 1), (1, 1)),
    "b": ((1, 1), (1, 0.5)),
    "c": ((1, 0.5), (1, 0)),
    "d": ((0, 0), (1, 0)),
    "e": ((0, 0.5), (0, 0)),
    "f": ((0, 1), (0, 0.5)),
    "g": ((0, 0.5), (1, 0.5)),
}
DOTS = {".": (0,), ":": (0.28, 0.72), " ": ()}  # their heights
HEIGHT, SPACING, OVERSAMPLING = 24, 4, 4  # pixels, pixels, and a factor


@dataclass(frozen=True)
class SegmentFace:
    width: float
    thickness: float
    slant: float
    gap: float  # between segments
    unlit: int  # how brightly the other segments show, out of 255
    has_other_forms: bool

    def advance(self, character: str) -> float:
        is_narrow = character in ".:"
        return self.thickness + (SPACING / 2 if is_narrow else self.width + SPACING)

    def _bar(self, name: str) -> list[tuple[float, float]]:
        """A segment's six corners."""
        (x0, y0), (x1, y1) = ((x * self.width, y * HEIGHT) for x, y in ENDS[name])
        length, half = abs(x1 - x0) + abs(y1 - y0), self.thickness / 2
        dx, dy = (x1 - x0) / length, (y1 - y0) / length
        start, end = self.gap, length - self.gap
        outline = (
            (start, 0),
            (start + half, half),
            (end - half, half),
            (end, 0),
            (end - half, -half),
            (start + half, -half),
        )
        return [(x0 + along * dx + across * dy, y0 + along * dy + across * dx) for along, across in outline]

    def _dot(self, height: float) -> list[tuple[float, float]]:
        half = self.thickness / 2
        return [(x * half - SPACING / 4, height * HEIGHT + y * half) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]

    def draw(self, character: str, size: int, origin: tuple[int, int]) -> Image.Image:
        """On a square of `size`, with the pen at `origin`. It stays empty for a character that segments cannot show."""
        shapes = [(self._dot(height), 255) for height in DOTS.get(character, ())]
        if lit := (LIT | OTHER_FORMS if self.has_other_forms else LIT).get(character):
            shapes = [(self._bar(name), 255 if name in lit else self.unlit) for name in ENDS]
        cell = Image.new("L", (size * OVERSAMPLING,) * 2)
        for corners, brightness in shapes:
            placed = [(origin[0] + self.thickness / 2 + x + self.slant * y, origin[1] - y) for x, y in corners]
            ImageDraw.Draw(cell).polygon([(x * OVERSAMPLING, y * OVERSAMPLING) for x, y in placed], brightness)
        return cell.reduce(OVERSAMPLING)


FACES = [
    SegmentFace(width, thickness, slant, gap, unlit=(0, 0, 25)[index % 3], has_other_forms=index % 5 == 0)
    for index, (width, thickness, slant, gap) in enumerate(product((10, 13), (2, 3, 4.2), (0, 0.12), (0.3, 0.9)))
]
