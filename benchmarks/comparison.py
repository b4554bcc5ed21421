"""Build the contenders, race them and show the tables."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from rich.table import Table
from torch import nn

import edge
from benchmarks.contenders import Contender, deployed_module, pp_ocr
from benchmarks.race import Figures, peak_memory_mb, race
from benchmarks.stock import stock_executorch, stock_lowering, stock_onnx
from converters.conversion import convert_job
from converters.graph.export import export_graph
from converters.job import Job
from converters.quantization.int8_graph import stay_in_int8
from converters.quantization.quantize import quantize
from converters.quantization.simulation import total_multiply_accumulates
from converters.rewrites import apply_rewrites
from converters.rewrites.norms import means_as_pools
from converters.rewrites.recurrence import unroll_recurrences
from converters.targets import target_named
from converters.targets.executorch.partitioner import lower_to_xnnpack
from edge.bench.stopwatch import milliseconds
from edge.checkpoints.source import ModelSource
from edge.data.samples import Entry, stack_images
from edge.data.windows import window_count
from edge.errors import CheckFailed
from edge.models.pipeline import Pipeline
from edge.ui.terminal import cell, say, show

ASPECTS = (2, 4, 6, 8, 12, 20, 40)


@dataclass(frozen=True)
class Settings:
    peers: list[str]  # methods of `Entrants`
    threads: list[int]
    turns: int


@dataclass(frozen=True)
class Entrants:
    """Makes the contenders for one model."""

    job: Job
    folder: Path

    @classmethod
    def of(cls, model: Pipeline, folder: Path) -> Entrants:
        edge.save(model, folder / "model.pth")
        return cls(Job(ModelSource(folder / "model.pth")), folder)

    @classmethod
    def of_user(cls, source: ModelSource, folder: Path) -> Entrants:
        """A module that loads no weights has other ones each time it is built, so the first are kept for all."""
        if source.module and not source.checkpoint:
            torch.save(Job(source).server.model.state_dict(), weights := folder / "model.pth")
            source = replace(source, checkpoint=weights)
        return cls(Job(source), folder)

    def eager(self, name: str) -> Contender:
        return Contender(name, self.job.source, self.job.server.metadata.alphabet, self.job.geometry.input_size)

    def built(self, name: str, suffix: str, build: Callable[[Path], object]) -> Contender:
        say(f"Building {name}")
        started = time.perf_counter()
        build(file := self.folder / f"{name}{suffix}")
        return replace(self.eager(name), model=file, convert_s=time.perf_counter() - started)

    def ours(self, name: str, format_name: str) -> Contender:
        """First without verification, as the stock recipes have none. With it, some layers may stay in float."""
        target = target_named(format_name)
        for verify in False, True:
            build = partial(convert_job, Job(self.job.source), target, "int8", verify=verify)
            contender = self.built(name, target.suffix, build)
            if not (missed := contender.find_missed_limits(self.job)):
                return replace(contender, missed_limits=missed)
        raise CheckFailed(f"{name} fails parity, so it is not timed: {', '.join(missed)}")

    def peer(self, name: str, suffix: str, build: Callable[[Path], object], **settings: Any) -> list[Contender]:
        """A peer's recipe may fail on a model, or write a file that does not run. That is shown, and it is left out."""
        try:
            contender = replace(self.built(name, suffix, build), **settings)
            contender.open(1)(stack_images(self.job.samples[:1])[:1])
        except Exception as error:
            show(f"{name} fails on this model: {' '.join(str(error).split())[:200]}")
            return []
        return [contender]

    def stock(self, runtime: str, suffix: str, recipe: Callable[..., None]) -> Iterator[Contender]:
        calibration = torch.from_numpy(stack_images(self.job.calibration))
        for precision in "fp32", "int8":
            build = partial(recipe, deployed_module(self.job.source), calibration, precision)
            yield from self.peer(f"{runtime}, stock {precision}", suffix, build)

    def executorch(self) -> Iterator[Contender]:
        yield from self.stock("ExecuTorch", ".pte", stock_executorch)
        yield from self.peer("ExecuTorch, our rewrites, stock partitioner", ".pte", self.lower_publicly)

    def lower_publicly(self, path: Path) -> None:
        """Our rewrites and int8 layers, without the code that needs ExecuTorch's private names."""
        target = target_named("executorch")
        graph = apply_rewrites(self.job.graph, target.rewrites)
        graph = quantize(graph, self.job.ranges(graph, target), replace(target.recipe, activations=()))
        stock_lowering(apply_rewrites(graph, [means_as_pools, unroll_recurrences]).export(), path)

    def onnx(self) -> Iterator[Contender]:
        yield from self.stock("ONNX Runtime", ".onnx", stock_onnx)
        yield self.ours("ONNX Runtime, ours", "onnx")

    def openvino(self) -> Iterator[Contender]:
        from benchmarks.openvino_recipes import HAS_BF16, save_float, save_int8

        source, calibration = self.folder / "for OpenVINO.onnx", stack_images(self.job.calibration)
        stock_onnx(deployed_module(self.job.source), torch.from_numpy(calibration), "fp32", source)
        for plain in self.peer("OpenVINO, fp32", ".xml", partial(save_float, source)):
            yield plain
            if HAS_BF16:
                yield replace(plain, name="OpenVINO, bf16", float_type="bf16")
        for name, is_tuned in ("OpenVINO, stock int8", False), ("OpenVINO, tuned int8", True):
            build = partial(save_int8, source, calibration, is_tuned)
            yield from self.peer(name, ".xml", build, float_type="bf16" if HAS_BF16 else "f32")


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
    title: str, contenders: list[Contender], job: Job | None, settings: Settings, entries: list[Entry]
) -> dict[str, Figures]:
    """With a `job`, each form of its model is also judged by the parity gate."""
    latencies = {count: race(contenders, count, settings.turns) for count in settings.threads}
    timing_columns = [f"p50 ms, {count} thread{'s' * (count > 1)}" for count in settings.threads]
    table = Table("", *timing_columns, "peak MB", "file MB", "convert s", "accuracy", "limits missed", title=title)
    results = {}
    for index, contender in enumerate(contenders):
        accuracy = contender.accuracy(entries) if entries else None
        missed = contender.missed_limits
        if job and missed is None and not contender.is_pp_ocr:
            missed = contender.find_missed_limits(job)
        latency = {count: times[index] for count, times in latencies.items()}
        row = Figures(latency, peak_memory_mb(contender), contender.size_mb, contender.convert_s, accuracy, missed)
        cells = [f"{figure.p50:.2f}" for figure in latency.values()]
        cells += (
            f"{row.peak_memory_mb:.0f}",
            cell(row.size_mb, ".2f"),
            cell(row.convert_s, ".0f"),
            cell(accuracy, ".2%"),
        )
        table.add_row(contender.name, *cells, "-" if missed is None else ", ".join(missed) or "none")
        results[contender.name] = row
    show(table)
    return results


def compare(
    title: str, entrants: Entrants, others: list[Contender], settings: Settings, entries: list[Entry]
) -> dict[str, object]:
    contenders = [*others, entrants.eager("eager PyTorch"), entrants.ours("ExecuTorch, ours", "executorch")]
    contenders += [contender for peer in settings.peers for contender in getattr(entrants, peer)()]
    results = report(title, contenders, entrants.job, settings, entries)
    gmacs = total_multiply_accumulates(apply_rewrites(entrants.job.graph, target_named("executorch").rewrites)) / 1e9
    rate = int8_gmacs_per_s(entrants.folder)
    show(
        f"Floor: {gmacs:.2f} GMACs at this processor's {rate:.0f} int8 GMAC/s a thread is {1000 * gmacs / rate:.2f} ms"
    )
    return {"contenders": results, "gmacs": gmacs, "int8_gmacs_per_s": rate, "floor_ms": 1000 * gmacs / rate}


def lines(entrants: Entrants, settings: Settings) -> dict[int, dict[str, float]]:
    """Ours runs once for each window. PP-OCR takes the whole crop, 48 pixels high and without padding."""
    ours, theirs, results = entrants.ours("ours", "executorch"), pp_ocr(), {}
    table = Table("width over height", "windows", "ours, ms", "PP-OCR, ms", "ratio", title="Lines, on one thread")
    for aspect in ASPECTS:
        height, windows = theirs.size[0], window_count(aspect)
        pair = [replace(ours, windows=windows), replace(theirs, size=(height, aspect * height))]
        our_ms, their_ms = (latency.p50 for latency in race(pair, 1, settings.turns))
        table.add_row(str(aspect), str(windows), *(f"{x:.2f}" for x in (our_ms, their_ms, their_ms / our_ms)))
        results[aspect] = {"ours_ms": our_ms, "pp_ocr_ms": their_ms}
    show(table)
    return results


def paper_tables(folder: Path, settings: Settings) -> dict[str, Figures]:
    """Each SR network with the standard CRNN, untrained: eager as in the paper, and as our int8 .pte."""
    models = {
        "ESTISR": edge.create("paper"),
        "ESTISR, plain attention": edge.create("paper", shrinking=False),
        "TSRN": edge.create("tsrn"),
        "TBSRN": edge.create("tbsrn"),
    }
    contenders = list[Contender]()
    for name, model in models.items():
        entrants = Entrants.of(model, folder / name)
        contenders += entrants.eager(f"{name}, eager"), entrants.ours(f"{name}, int8 .pte", "executorch")
    return report("The paper's Tables 2 and 6", contenders, None, settings, [])
