"""The server model's outputs on some samples: run live, or recorded in a file that any machine can check against."""

import json
import pickle
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from edge.contract import LR_SIZE, SR_SIZE, Outputs, check_version, from_known_fields
from edge.data.samples import Sample, in_batches, stacked
from edge.errors import InputError
from edge.file_types import file_type
from edge.outputs import REFERENCE
from edge.runtimes import Runtime

FORMAT = "estisr-edge reference"
VERSION = 1
MAX_SAMPLES = 10_000  # in a file
SAMPLE_BYTES = 62_000
MAX_BYTES = 4 << 30
BATCH = 64
HOW_TO_RECORD = "Record one on the server with `python -m edge.parity --record`."


@dataclass(frozen=True)
class Origin:
    """Where a reference's outputs came from."""

    pipeline_hash: str
    alphabet: str
    device: str
    versions: dict[str, str]
    data: str  # "synthetic", or the name of the user's data
    tf32: dict[str, float] | None = None  # how far the GPU's default arithmetic is from the recorded fp32
    source: dict[str, Any] = field(default_factory=dict)  # the checkpoint and options that were given, by name


@dataclass(frozen=True)
class Reference:
    origin: Origin
    batches: Callable[[], Iterator[tuple[list[Sample], Outputs]]]

    def without(self, digests: Iterable[str]) -> "Reference":
        """Each distinct image once, less those with these digests."""
        excluded = set(digests)

        def batches() -> Iterator[tuple[list[Sample], Outputs]]:
            seen = set(excluded)
            for samples, outputs in self.batches():
                kept = []
                for index, sample in enumerate(samples):
                    if sample.digest not in seen:
                        seen.add(sample.digest)
                        kept.append(index)
                if kept:
                    yield [samples[index] for index in kept], Outputs(outputs.sr[kept], outputs.logits[kept])

        return Reference(self.origin, batches)

    def first(self, count: int) -> "Reference":
        def batches() -> Iterator[tuple[list[Sample], Outputs]]:
            left = count
            for samples, outputs in self.batches():
                if left <= 0:
                    return
                yield samples[:left], Outputs(outputs.sr[:left], outputs.logits[:left])
                left -= len(samples)

        return Reference(self.origin, batches)


def live(server: Runtime, samples: Iterable[Sample], data: str, source: dict[str, Any]) -> Reference:
    """Run the server now. Its outputs wait in a temporary file, so that memory stays flat."""
    metadata = server.metadata
    origin = Origin(
        metadata.pipeline_hash, metadata.alphabet, server.engine, json.loads(metadata.versions), data, None, source
    )
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the reference does)
    starts = []
    for batch in in_batches(samples, BATCH):
        starts.append(spool.tell())
        pickle.dump((batch, server.run(stacked(batch))), spool)

    def replay() -> Iterator[tuple[list[Sample], Outputs]]:
        for start in starts:
            spool.seek(start)
            yield pickle.load(spool)

    weakref.finalize(replay, spool.close)
    return Reference(origin, replay)


def write_reference(reference: Reference, path: Path) -> None:
    batches = list(reference.batches())
    if not batches:
        raise InputError("there are no readable samples to record.")
    samples = [sample for batch, _ in batches for sample in batch]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "origin": asdict(reference.origin),
        "names": [sample.name for sample in samples],
        "labels": [sample.label for sample in samples],
    }
    sr, logits = map(np.concatenate, zip(*(outputs for _, outputs in batches), strict=True))
    with path.open("wb") as file:
        images = np.stack([sample.image for sample in samples])
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), images=images, sr=sr, logits=logits)


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        kind = file_type(file.read(256))
    if kind not in ("a zip archive", "empty", None):
        raise InputError(f"{path} is {kind}, not a reference. {HOW_TO_RECORD}")
    try:
        with path.open("rb") as opened, np.lib.npyio.NpzFile(opened) as file:
            if file.zip and sum(member.file_size for member in file.zip.infolist()) > MAX_BYTES:
                raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB. Record fewer --samples.")
            if file.zip and file.zip.testzip():
                raise zipfile.BadZipFile("a checksum is wrong")
            return dict(file) if REFERENCE.is_ours(path) else {}
    except InputError:
        raise
    except Exception as error:  # a damaged zip directory can raise anything
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or record it again.") from error


def read_reference(path: Path, limit: int | None = None) -> Reference:
    if not path.is_file():
        raise InputError(f"{path} is not a file. {HOW_TO_RECORD}")
    if not (arrays := _read_arrays(path)):
        raise InputError(f"{path} is an archive of something else, not a reference. {HOW_TO_RECORD}")
    try:
        header = json.loads(arrays["header"].tobytes())
        check_version(path, "reference", header["version"], VERSION)
        origin = from_known_fields(Origin, header["origin"])
        images, sr, logits = arrays["images"], arrays["sr"], arrays["logits"]
        if (images.shape, sr.shape, len(logits)) != ((len(sr), 3, *LR_SIZE), (len(sr), 3, *SR_SIZE), len(sr)):
            raise ValueError("its arrays do not fit each other")
        rows = zip(header["names"], images, header["labels"], strict=True)
        samples = [Sample(name, image, None, label) for name, image, label in rows][:limit]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole reference ({error}). Record it again.") from error
    parts = [slice(start, min(start + BATCH, len(samples))) for start in range(0, len(samples), BATCH)]
    return Reference(origin, lambda: ((samples[part], Outputs(sr[part], logits[part])) for part in parts))
