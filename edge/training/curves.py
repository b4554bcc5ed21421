"""A run's losses and validation figures, as a page."""

from pathlib import Path

from edge.charts import Chart
from edge.pages import write_page


def write_curves(history: list[dict[str, float]], path: Path) -> None:
    def chart(title: str, names: list[str]) -> Chart:
        return Chart(title, "step", {name: [(row["step"], row[name]) for row in history] for name in names})

    names = list(history[-1])
    charts = [
        chart("Training losses", [name for name in names if name.endswith("loss")]),
        chart("Validation accuracy", [name for name in names if name.endswith("accuracy")]),
        chart("Validation PSNR, dB", [name for name in names if name == "psnr"]),
    ]
    write_page(path, "curves.html", title="Training curves", charts=[chart for chart in charts if chart.series])
