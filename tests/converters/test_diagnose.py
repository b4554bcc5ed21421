"""converters.diagnose."""

from dataclasses import replace

import pytest

from converters.diagnose.diagnosis import diagnose
from converters.graph.nodes import CONV
from converters.job import Job
from converters.rewrites import apply_rewrites
from converters.rewrites.reparameterization import Kernel
from converters.targets import target_named
from edge.checkpoints.source import ModelSource


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("culprit", [None, "fusion", "rewrite", "runtime"])
def test_diagnosis_names_the_step_that_brings_the_error_in(tiny_checkpoint, monkeypatch, untrained, culprit):
    job, target = Job(ModelSource(tiny_checkpoint)), target_named("onnx")

    def spoil(graph):
        conv = next(graph.calls(CONV))
        conv.update_arg(1, 1.5 * conv.args[1])

    if culprit == "fusion":
        monkeypatch.setattr("converters.rewrites.reparameterization.MAX_RELATIVE_ERROR", 1e9)
        monkeypatch.setattr(Kernel, "plus", lambda self, other, sign: max(self, other, key=lambda k: k.weight.numel()))
    elif culprit == "rewrite":
        target = replace(target, rewrites=[*target.rewrites, spoil])
    elif culprit == "runtime":
        lower = target.lower
        target = replace(target, lower=lambda graph, *rest: lower(apply_rewrites(graph, [spoil]), *rest))
    diagnosis = diagnose(job, target, "fp32", None)
    assert (diagnosis.culprit and diagnosis.culprit.kind) == culprit
