"""converters.diagnose."""

from dataclasses import replace

import pytest
from torch import nn

from converters.diagnose.diagnosis import diagnose
from converters.job import Job
from converters.targets import target_named
from edge.checkpoints.source import ModelSource


@pytest.mark.parametrize("culprit", [None, "fusion", "rewrite", "runtime"])
def test_diagnosis_names_the_step_that_brings_the_error_in(tiny_checkpoint, monkeypatch, untrained, culprit):
    job, target = Job(ModelSource(tiny_checkpoint)), target_named("onnx")

    def spoil(model):
        model.sr.stem[0].weight.data *= 1.5
        return model

    if culprit == "fusion":
        monkeypatch.setattr("edge.models.layers.rirb.RIRB.fuse", lambda block: nn.Conv2d(16, 16, 3, padding=1))
    elif culprit == "rewrite":
        target = replace(target, rewrites=[*target.rewrites, spoil])
    elif culprit == "runtime":
        lower = target.lower
        target = replace(target, lower=lambda form, *rest: lower(spoil(form), *rest))
    diagnosis = diagnose(job, target, "fp32", None)
    assert (diagnosis.culprit and diagnosis.culprit.kind) == culprit
