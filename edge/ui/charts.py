"""The geometry of a line chart, which templates/chart.html draws."""

import math
from dataclasses import dataclass

Point = tuple[float, float]
LEFT, RIGHT, TOP, BOTTOM = 64, 620, 12, 232  # the plot's edges in the picture


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    series: dict[str, list[Point]]
    logarithmic: bool = False
    y_range: tuple[float, float] | None = None  # by default, that of the points

    def _finite(self, points: list[Point]) -> list[Point]:
        return [(x, math.log10(max(y, 1e-9)) if self.logarithmic else y) for x, y in points if math.isfinite(y)]

    def _span(self, axis: int) -> Point:
        if axis and self.y_range:
            return self.y_range
        values = [point[axis] for points in self.series.values() for point in self._finite(points)] or [0]
        low, high = min(values), max(values)
        return (low, high) if high > low else (low - 0.5, high + 0.5)

    def lines(self) -> dict[str, str]:
        """Each series as the points of an SVG polyline."""
        (x0, x1), (y0, y1) = self._span(0), self._span(1)

        def place(x: float, y: float) -> str:
            across, up = (x - x0) / (x1 - x0), (y - y0) / (y1 - y0)
            return f"{LEFT + across * (RIGHT - LEFT):.1f},{BOTTOM - up * (BOTTOM - TOP):.1f}"

        return {name: " ".join(place(*point) for point in self._finite(points)) for name, points in self.series.items()}

    def ticks(self, axis: int) -> list[tuple[float, str]]:
        """Five places along an axis, with their labels."""
        (low, high), (start, end) = self._span(axis), ((LEFT, RIGHT), (BOTTOM, TOP))[axis]
        values = [low + (high - low) * i / 4 for i in range(5)]
        labels = [f"{v:.0f}" if not axis else f"{10**v if self.logarithmic else v:.3g}" for v in values]
        return [(start + (end - start) * i / 4, label) for i, label in enumerate(labels)]


def by_percentile(values: list[float]) -> list[Point]:
    """The values in rising order, thinned to a few hundred points that include the largest."""
    points = [(100 * (rank + 1) / len(values), value) for rank, value in enumerate(sorted(values))]
    return points[:: -max(1, len(points) // 300)]
