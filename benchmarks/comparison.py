"""Build the contenders, race them and show the tables."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from rich.table import Table
from torch import nn

import edge
from benchmarks.contenders import Contender, pp_ocr
from benchmarks.race import Figures, peak_memory_mb, race
from benchmarks.stock import stock_executorch, stock_onnx
from converters.conversion import convert_job
from converters.graph.export import export_graph
from converters.job import Job
from converters.quantization.int8_graph import stay_in_int8
from converters.quantization.quantize import quantize
from converters.quantization.simulation import total_multiply_accumulates
from converters.rewrites import apply_rewrites
from converters.targets import target_named
from converters.targets.executorch.partitioner import lower_to_xnnpack
from edge.bench.stopwatch import milliseconds
from edge.checkpoints.source import ModelSource
from edge.data.embedded import embedded_samples
from edge.data.samples import Entry, stack_images
from edge.errors import CheckFailed
from edge.files import size_bytes
from edge.models.pipeline import Pipeline
from edge.parity.check import check_file
from edge.parity.finder import ReferenceFinder
from edge.ui.terminal import cell, say, show

STOCK = {"executorch": ("ExecuTorch", stock_executorch), "onnx": ("ONNX Runtime", stock_onnx)}


def eager(name: str, model: Pipeline, folder: Path) -> Contender:
    torch.save(edge.reparameterize(model), file := folder / f"{name}.pt")
    return Contender(name, file, model.alphabet)


def built(name: str, file: Path, alphabet: str, build: Callable[[Path], object]) -> Contender:
    say(f"Building {name}")
    started = time.perf_counter()
    build(file)
    return Contender(name, file, alphabet, convert_s=time.perf_counter() - started)


def ours(name: str, model: Pipeline, target: str, folder: Path) -> Contender:
    """Timed without verification, as the stock recipes have none, and checked afterwards.

    An untrained model is sure of no sample, so its verdict is at best inconclusive; it must still miss no limit.
    """
    edge.save(model, checkpoint := folder / f"{name}.pth")
    chosen = target_named(target)
    build = partial(convert_job, Job(ModelSource(checkpoint)), chosen, "int8", verify=False)
    contender = built(name, folder / f"{name}{chosen.suffix}", model.alphabet, build)
    verdict = check_file(contender.file, ReferenceFinder().reference_for).verdict
    missed = [
        str(row) for row in verdict.criteria if not row.passed and row.name != "samples that the server is sure of"
    ]
    if failures := verdict.failures or missed:
        raise CheckFailed(f"{name} fails parity, so it is not timed: {'; '.join(failures)}")
    return contender


def int8_gmacs_per_s(folder: Path) -> float:
    """XNNPACK's rate on large int8 matrix products, on one thread."""
    rows, width, depth = 1024, 512, 8
    example = torch.rand(rows, width)
    graph = export_graph(nn.Sequential(*(nn.Linear(width, width) for _ in range(depth))), example)
    ranges = {node.name: (-1.0, 1.0) for node in graph.nodes}
    exported = apply_rewrites(quantize(graph, ranges, target_named("executorch").recipe), [stay_in_int8]).export()
    (file := folder / "products.pte").write_bytes(lower_to_xnnpack(exported).to_executorch().buffer)
    infer = Contender("products", file, "").open(1)
    return rows * width * width * depth / min(milliseconds(infer, example.numpy()) for _ in range(50)) / 1e6


def report(
    title: str, contenders: list[Contender], threads: list[int], turns: int, entries: list[Entry]
) -> dict[str, Figures]:
    latencies = {count: race(contenders, count, turns) for count in threads}
    timing_columns = [f"p50 ms, {count} thread{'s' * (count > 1)}" for count in threads]
    table = Table("", *timing_columns, "peak MB", "file MB", "convert s", "accuracy", title=title)
    results = {}
    for index, contender in enumerate(contenders):
        accuracy = contender.accuracy(entries) if entries else None
        latency = {count: latencies[count][index] for count in threads}
        row = Figures(
            latency, peak_memory_mb(contender), size_bytes(contender.file) / 1e6, contender.convert_s, accuracy
        )
        sizes = f"{row.peak_memory_mb:.0f}", f"{row.size_mb:.2f}", cell(row.convert_s, ".0f"), cell(row.accuracy, ".2%")
        table.add_row(contender.name, *(f"{figure.p50:.2f}" for figure in latency.values()), *sizes)
        results[contender.name] = row
    show(table)
    return results


def compare(which: str, folder: Path, threads: list[int], turns: int, entries: list[Entry]) -> dict[str, object]:
    torch.manual_seed(0)
    model = edge.create("paper") if which == "paper" else edge.load()
    contenders = [] if which == "paper" else [pp_ocr()]
    contenders.append(eager("eager PyTorch", model, folder))
    calibration = torch.from_numpy(stack_images(embedded_samples("calibration")))
    for target, (runtime, recipe) in STOCK.items():
        for precision in ("fp32", "int8"):
            name = f"{runtime}, stock {precision}"
            build = partial(recipe, edge.reparameterize(model), calibration, precision)
            contenders.append(built(name, folder / f"{name}{target_named(target).suffix}", model.alphabet, build))
        contenders.append(ours(f"{runtime}, ours", model, target, folder))
    results = report(f"The {which} model", contenders, threads, turns, entries)
    gmacs = (
        total_multiply_accumulates(
            apply_rewrites(Job(ModelSource.of(model)).graph, target_named("executorch").rewrites)
        )
        / 1e9
    )
    rate = int8_gmacs_per_s(folder)
    show(
        f"Floor: {gmacs:.2f} GMACs at this processor's {rate:.0f} int8 GMAC/s a thread is {1000 * gmacs / rate:.2f} ms"
    )
    return {"contenders": results, "gmacs": gmacs, "int8_gmacs_per_s": rate, "floor_ms": 1000 * gmacs / rate}


def paper_tables(folder: Path, threads: list[int], turns: int) -> dict[str, Figures]:
    """Each SR network with the standard CRNN, untrained: eager as in the paper, and as our int8 .pte."""
    torch.manual_seed(0)
    models = {
        "ESTISR": edge.create("paper"),
        "ESTISR, plain attention": edge.create("paper", shrinking=False),
        "TSRN": edge.create("tsrn"),
        "TBSRN": edge.create("tbsrn"),
    }
    contenders = [eager(f"{name}, eager", model, folder) for name, model in models.items()]
    contenders += [ours(f"{name}, int8 .pte", model, "executorch", folder) for name, model in models.items()]
    return report("The paper's Tables 2 and 6", contenders, threads, turns, [])
