"""`edge.check_parity`: the parity command, for one artifact, from Python."""

from pathlib import Path
from typing import Any

from edge.checkpoints.source import ModelSource
from edge.parity.check import ParityResult, check_file
from edge.parity.finder import ReferenceFinder
from edge.runtimes import read_metadata


def check_parity(
    artifact: str | Path,
    model: Any = None,
    *,
    data: str | Path | None = None,
    reference: str | Path | None = None,
    samples: int | None = None,
    min_accuracy: float | None = None,
) -> ParityResult:
    """Whether an artifact computes what the server computes. The result has `passed`, and the figures in `verdict`.

    Args:
        artifact: A .pte, .onnx or .mlpackage.
        model: The server: your `nn.Module`, or a checkpoint's path. By default, the reference beside the artifact.
        data: Your images, to judge on. By default, our synthetic words.
        reference: What `python -m edge.parity --record` stored on the server, in place of `model`.
        samples: Judge on at most this many.
        min_accuracy: A floor on exact text, from 0 to 1.

    Raises:
        InputError: A file cannot be read, or the artifact was made from another model.

    >>> assert check_parity("net.pte", net, data="crops/").passed
    """
    artifact, source = Path(artifact), ModelSource.of(model)
    if source.loaded is not None:
        metadata = read_metadata(artifact)
        source = ModelSource.of(model, alphabet=metadata.alphabet, input_size=metadata.input_size)
    finder = ReferenceFinder(Path(reference) if reference else None, source, Path(data) if data else None, samples)
    return check_file(artifact, finder.reference_for, min_accuracy)
