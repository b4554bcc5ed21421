"""A benchmark for the terminal and as a page."""

from pathlib import Path

from rich.table import Table

from edge.bench.results import Benchmark, Measurement
from edge.parity.views import page_values, show_report
from edge.ui.charts import Chart, by_percentile
from edge.ui.pages import write_page
from edge.ui.terminal import cell, show

COLUMNS = (
    "model",
    "device",
    "threads",
    "p50 ms",
    "p90 ms",
    "p99 ms",
    "load ms",
    "peak MB",
    "of it, the model's",
    "notes",
)


def _cells(row: Measurement) -> list[str]:
    notes = [row.engine]
    if row.unchecked:
        notes.append(f"UNCHECKED, on noise of {'x'.join(map(str, row.input_shape or ()))}")
    if row.throttled:
        notes.append("THROTTLED")
    if row.gpu_peak_memory_mb:
        notes.append(f"{row.gpu_peak_memory_mb:.0f} MB on the GPU")
    times = [cell(value, ".2f") for value in vars(row.latency_ms).values()]
    others = [cell(value, ".1f") for value in (row.load_ms, row.peak_memory_mb, row.runtime_memory_mb)]
    return [row.model, row.device.name, str(row.threads), *times, *others, "; ".join(notes)]


def _write_page(benchmark: Benchmark, path: Path) -> None:
    series = {
        f"{row.model}, {row.device.name}, threads {row.threads}": by_percentile(row.samples_ms)
        for row in benchmark.results
    }
    write_page(
        path,
        "benchmark.html",
        title="Benchmark",
        columns=COLUMNS,
        rows=list(map(_cells, benchmark.results)),
        regressions=benchmark.regressions,
        latency=Chart("Latency, ms", "percentile of runs", series),
        parity=benchmark.parity and page_values(benchmark.parity),
    )


def present(benchmark: Benchmark, page: Path | None) -> None:
    """Print the tables, and write the page if one is asked for."""
    if benchmark.parity:
        show_report(benchmark.parity)
    if benchmark.results:
        table = Table(*COLUMNS)
        for row in benchmark.results:
            table.add_row(*_cells(row))
        show(table)
    for regression in benchmark.regressions:
        show(f"REGRESSION: {regression}")
    if page:
        _write_page(benchmark, page)
