"""A run's losses and validation figures, as a page."""

from pathlib import Path

from edge.ui.charts import Chart
from edge.ui.pages import write_page


def write_curves(history: list[dict[str, float]], path: Path) -> None:
    def chart(title: str, suffixes: tuple[str, ...], y_range: tuple[float, float] | None = None) -> Chart:
        names = [name for name in history[-1] if name.endswith(suffixes)]
        series = {name: [(row["step"], row[name]) for row in history if name in row] for name in names}
        return Chart(title, "step", series, y_range=y_range)

    charts = [
        chart("Training losses", ("loss",)),
        chart("Validation accuracy", ("accuracy", "exact"), (0, 1)),
        chart("Validation PSNR, dB", ("psnr",)),
    ]
    write_page(path, "curves.html", title="Training curves", charts=[chart for chart in charts if chart.series])
