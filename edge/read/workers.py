"""Read many files on all the cores. In processes, since ExecuTorch runs one crop at a time in each."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from edge.data.samples import Entry
from edge.read.files import Found
from edge.runtimes import Runtime, format_of, open_model

FILES_A_TASK, MIN_TASKS_A_WORKER = 64, 2
ReadFiles = Callable[[Runtime, Iterable[Entry], list[str]], Iterable[Found]]

_worker: tuple[Runtime, ReadFiles]  # set only in a worker


def worker_count(model: Path | None, files: int) -> int:
    """Torch uses all the cores by itself, and forking is safe only on Linux."""
    if sys.platform != "linux" or format_of(model) not in ("executorch", "onnx"):
        return 1
    return max(1, min(len(os.sched_getaffinity(0)), files // (FILES_A_TASK * MIN_TASKS_A_WORKER)))


def _start(model: Path, read_files: ReadFiles) -> None:
    global _worker
    _worker = open_model(model, 1), read_files


def _read(entries: list[Entry]) -> tuple[list[Found], list[str]]:
    (runtime, read_files), unreadable = _worker, list[str]()
    return list(read_files(runtime, entries, unreadable)), unreadable


@contextmanager
def reading_in_workers(
    count: int, model: Path, read_files: ReadFiles, entries: list[Entry], unreadable: list[str]
) -> Iterator[Iterator[Found]]:
    """Gives what `read_files` would, in the same order."""

    def in_order(results: Iterable[tuple[list[Found], list[str]]]) -> Iterator[Found]:
        for found, failed in results:
            unreadable.extend(failed)
            yield from found

    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (model, read_files))
    try:
        yield in_order(pool.map(_read, (entries[i : i + FILES_A_TASK] for i in range(0, len(entries), FILES_A_TASK))))
    finally:
        pool.shutdown(cancel_futures=True)
