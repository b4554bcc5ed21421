"""Faults that a converter could bring in fail in every format."""

import json
import re
from dataclasses import replace

import pytest
import torch
from torch import nn

import edge
from converters.command import PRECISIONS
from converters.job import Job
from converters.quantization.calibration import calibrate
from converters.quantization.operators import DEQUANTIZE_WEIGHT
from converters.quantization.quantize import layers_of, quantize
from converters.rewrites import apply_rewrites
from converters.targets import target_named
from edge.checkpoints.source import ModelSource
from tests.tiny import tiny_pipeline


def overflow(x, factor):
    """Harmless in exact arithmetic."""
    for step in factor, factor, 1 / factor, 1 / factor:
        x = nn.functional.leaky_relu(x * torch.full((1, 3, 1, 1), step), 0.999)
    return x


def broken(fault, job, target, precision):
    """A deployed graph and its metadata, with one fault that a converter could bring in."""
    graph, metadata = apply_rewrites(job.graph, target.rewrites), job.metadata(target, precision)
    layers = layers_of(graph)
    first, middle = layers["sr.conv1"], layers["recognizer.cnn.conv3"]
    if fault == "swapped channels":
        first.update_arg(1, first.args[1].flip(1))
    elif fault == "input scale":
        first.update_arg(1, first.args[1] * 255 / 128)
    elif fault == "zeroed weights":
        middle.update_arg(1, middle.args[1] * 0)
    elif fault == "shifted alphabet":
        metadata = replace(metadata, alphabet=metadata.alphabet[1:] + metadata.alphabet[0])
    if precision == "int8":
        shrinking = 4 if fault == "bad calibration" else 1
        ranges = calibrate(graph, job.calibration).items()
        graph = quantize(
            graph, {name: (low / shrinking, high / shrinking) for name, (low, high) in ranges}, target.recipe
        )
        if fault == "bad calibration" and target.recipe.weights_only:  # the weights' ranges are all that it has
            for weight in graph.calls(DEQUANTIZE_WEIGHT):
                weight.update_arg(0, weight.args[0].clamp(-32, 32))
    if fault == "overflow":  # the runtimes without fp16 overflow their float32
        graph.append(graph.outputs[0], overflow, 1e3 if precision == "fp16" else 1e25)
    return graph, metadata


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("name", PRECISIONS)
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (None, None),
        ("swapped channels", "SR PSNR"),
        ("input scale", "SR PSNR"),
        ("zeroed weights", "logit error"),
        ("shifted alphabet", "alphabet"),
        ("bad calibration", "SR PSNR"),
        ("overflow", "NaN or infinity"),
    ],
)
def test_the_gate_fails_each_fault_in_each_format(command, tmp_path, untrained, name, fault, complaint):
    edge.save(tiny_pipeline("srcnn"), tmp_path / "m.pth")
    target, precision = target_named(name), "int8" if fault == "bad calibration" else PRECISIONS[name][0]
    target.lower(
        *broken(fault, Job(ModelSource(tmp_path / "m.pth")), target, precision),
        artifact := tmp_path / f"m{target.suffix}",
    )
    result = command("edge.parity", artifact, "--checkpoint", "m.pth", "--json", "r.json")
    assert result.status == bool(fault), result.out
    assert json.loads((tmp_path / "r.json").read_text())["passed"] == (not fault)
    assert not fault or re.search(f"FAIL: .*{complaint}", result.out)
    assert ("python -m converters.diagnose" in result.out) == (fault not in (None, "shifted alphabet"))
