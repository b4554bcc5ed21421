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
from converters.quantization.calibration import Ranges, calibrate
from converters.quantization.layers import Int8Layer, quantize
from converters.rewrites import apply_rewrites
from converters.targets import target_named
from edge.checkpoints.source import ModelSource
from tests.tiny import tiny_pipeline


class Scale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = nn.Buffer(torch.full((1, 3, 1, 1), factor))

    def forward(self, image):
        return image * self.factor


def broken(fault, job, target, precision):
    """A deployed form and its metadata, with one fault that a converter could bring in."""
    form, metadata = apply_rewrites(job.model, target.rewrites), job.metadata(target, precision)
    if fault == "swapped channels":
        form.sr.conv1.weight.copy_(form.sr.conv1.weight.flip(1))
    elif fault == "input scale":
        form.sr.conv1.weight.mul_(255 / 128)
    elif fault == "zeroed weights":
        form.recognizer.cnn.conv3.weight.zero_()
    elif fault == "shifted alphabet":
        metadata = replace(metadata, alphabet=metadata.alphabet[1:] + metadata.alphabet[0])
    if precision == "int8":
        ranges = calibrate(form, job.calibration)
        if fault == "bad calibration":
            ranges = Ranges(
                *({name: (low / 4, high / 4) for name, (low, high) in spans.items()} for spans in vars(ranges).values())
            )
        form = quantize(form, ranges, target.recipe)
        if fault == "bad calibration" and target.recipe.weights_only:  # the weights' ranges are all that it has
            for layer in (module for module in form.modules() if isinstance(module, Int8Layer)):
                layer.quantized_weight.clamp_(-32, 32)
    if fault == "overflow":  # harmless in exact arithmetic; the runtimes without fp16 overflow their float32
        factor = 1e3 if precision == "fp16" else 1e25
        form.sr = nn.Sequential(
            form.sr,
            *(step for f in (factor, factor, 1 / factor, 1 / factor) for step in (Scale(f), nn.LeakyReLU(0.999))),
        )
    return form, metadata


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
