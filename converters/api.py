"""`converters.convert`: the converter commands, for one file, from Python."""

from pathlib import Path
from typing import Any

from converters.command import PRECISIONS
from converters.conversion import Conversion, convert_job
from converters.job import Job
from converters.targets import target_named
from edge.checkpoints.source import ModelSource
from edge.data.text_files import read_alphabet
from edge.errors import CheckFailed, InputError, some_of
from edge.outputs import FORMATS, artifact_outputs, check_outputs
from edge.ui.terminal import libraries_silenced


def convert(
    model: Any,
    output: str | Path,
    *,
    alphabet: str | Path | None = None,
    input_size: str | None = None,
    precision: str | None = None,
    data: str | Path | None = None,
    calibration: str | Path | None = None,
    min_accuracy: float | None = None,
    verify: bool = True,
) -> Conversion:
    """Write an artifact and its reference, once the artifact has passed parity against `model` itself.

    Args:
        model: An `nn.Module` from N x 3 x H x W in [0, 1] to `logits` or `(sr, logits)`, or a checkpoint's path. A
            module is run in eval mode, and is left as it was.
        output: Its suffix chooses the format: .pte, .onnx or .mlpackage.
        alphabet: The characters after the blank, or a file with one on each line. Our pipelines know their own.
        input_size: WIDTHxHEIGHT, by default "64x16".
        precision: "int8", "fp16" or "fp32". By default fp16 for Core ML, and int8 for the others.
        data: Your images, to verify and to calibrate on. By default, our synthetic words.
        calibration: Other images, to calibrate on.
        min_accuracy: A floor on exact text, from 0 to 1.
        verify: False writes the artifact without the proof.

    Raises:
        InputError: The model, the data or the output cannot be used. The message names the cause.
        CheckFailed: Parity failed or was inconclusive, so nothing was written.

    >>> print(convert(net, "net.pte", alphabet="0123456789", input_size="160x32", data="crops/").summary())
    """
    output = Path(output)
    if (name := FORMATS.get(output.suffix)) is None:
        raise InputError(f"the output must end in one of {', '.join(FORMATS)}, which chooses the format; not {output}.")
    if (precision := precision or PRECISIONS[name][0]) not in PRECISIONS[name]:
        raise InputError(f"{name} has no {precision}. Choose {' or '.join(PRECISIONS[name])}.")
    check_outputs(artifact_outputs(output), [])
    source = ModelSource.of(model, alphabet=read_alphabet(alphabet) if alphabet else None, input_size=input_size)
    job = Job(source, Path(calibration) if calibration else None, Path(data) if data else None, min_accuracy)
    job.read_inputs()
    if job.unreadable:
        raise InputError(f"some images cannot be read: {some_of(job.unreadable)}. Mend or remove them.")
    with libraries_silenced():
        conversion = convert_job(job, target_named(name), precision, output, verify)
    if conversion.error:
        raise CheckFailed(conversion.error)
    return conversion
