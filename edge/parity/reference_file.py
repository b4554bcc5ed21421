"""A reference in a file, so that any machine can check an artifact against the server."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge.contract import Geometry, Outputs, check_version, from_known_fields
from edge.data.samples import Sample, batches_of_windows
from edge.data.windows import cut_windows, join_images
from edge.errors import InputError
from edge.file_types import file_type
from edge.outputs import REFERENCE
from edge.parity.reference import BATCH, Inputs, Provenance, Reference

FORMAT = "estisr-edge reference"
VERSION = 2  # in version 1, every sample was one window, of our own size
MAX_SAMPLES = 10_000  # in a file
MAX_BYTES = 4 << 30
HOW_TO_RECORD = "Record one on the server with `python -m edge.parity --record`."


def write_reference(reference: Reference, path: Path) -> None:
    batches = list(reference.batches())
    if not batches:
        raise InputError("there are no readable samples to record.")
    samples = [sample for batch, _ in batches for sample in batch]
    origin = dict(vars(reference.provenance))
    origin["source"] = origin.pop("inputs").to_stored()
    origin["geometry"] = reference.provenance.geometry.to_metadata()
    header = {
        "format": FORMAT,
        "version": VERSION,
        "origin": origin,
        "names": [sample.name for sample in samples],
        "labels": [sample.label for sample in samples],
        "windows": [sample.window_count for sample in samples],
    }
    output_bytes = sum(part.nbytes for _, outputs in batches for part in outputs)
    if output_bytes + 2 * sum(sample.image.nbytes for sample in samples) > MAX_BYTES:  # twice, as windows overlap
        raise InputError(f"the reference would be over the limit of {MAX_BYTES >> 30} GiB. Record fewer --samples.")
    sr, logits = map(np.concatenate, zip(*(outputs for _, outputs in batches), strict=True))
    with path.open("wb") as file:
        images = np.concatenate([cut_windows(sample.image, sample.geometry) for sample in samples])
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
        inputs = Inputs.from_stored(header["origin"].get("source", {}))
        geometry = Geometry.from_metadata(header["origin"].get("geometry", {}))
        provenance = from_known_fields(Provenance, header["origin"] | {"inputs": inputs, "geometry": geometry})
        images, sr, logits = arrays["images"], arrays["sr"], arrays["logits"]
        if [images.shape, sr.shape] != [(len(logits), 3, *size) for size in (geometry.input_size, geometry.sr_size)]:
            raise ValueError("its arrays do not fit each other")
        counts = header["windows"] if header["version"] > 1 else [1] * len(images)
        if sum(counts) != len(images) or min(counts) < 1:
            raise ValueError("its samples do not fit its arrays")
        lines = (join_images(windows, geometry) for windows in np.split(images, np.cumsum(counts)[:-1]))
        rows = zip(header["names"], lines, header["labels"], strict=True)
        samples = [Sample(name, image, None, label, geometry=geometry) for name, image, label in rows][:limit]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole reference ({error}). Record it again.") from error

    def batches() -> Iterator[tuple[list[Sample], Outputs]]:
        end = 0
        for batch in batches_of_windows(samples, BATCH):
            start, end = end, end + sum(sample.window_count for sample in batch)
            yield batch, Outputs(sr[start:end], logits[start:end])

    return Reference(provenance, batches)
