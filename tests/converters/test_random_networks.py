"""Random networks in every format, against eager PyTorch."""

import numpy as np
import pytest
import torch

from converters.command import PRECISIONS
from converters.job import Job
from converters.quantization.quantize import quantize
from converters.rewrites import apply_rewrites
from converters.targets import target_named
from edge.checkpoints.source import ModelSource
from edge.data.samples import stack_images
from edge.runtimes import open_model
from tests.converters.networks import random_network
from tests.runner import run_on_runner


@pytest.mark.parametrize("seed", [3, 5, 9, 13, 20, 22, 26, 30])  # between them they have each kind of layer
def test_every_format_computes_what_pytorch_does(needs, tmp_path, untrained, seed):
    needs("g++")
    network = random_network(seed)
    job = Job(ModelSource.of(network, alphabet="01234", input_size="24x24"))
    images = stack_images(job.samples[:4])
    wanted = network(torch.tensor(images)).detach().numpy()
    signal = wanted.std(0).mean()  # only what depends on the image
    for name in PRECISIONS:
        target = target_named(name)
        graph, path = apply_rewrites(job.graph, target.rewrites), tmp_path / f"m{target.suffix}"
        target.lower(graph, job.metadata(target, "fp32"), path)
        assert np.abs(open_model(path).run(images).logits - wanted).max() < 2e-3 * signal, name

        if not target.recipe.weights_only:
            graph = quantize(graph, job.ranges(graph, target), target.recipe)
            target.lower(graph, job.metadata(target, "int8"), path)
            simulated = np.concatenate([graph.to_module()(image)[0] for image in torch.tensor(images).split(1)])
            logits = open_model(path).run(images).logits
            assert (logits - wanted).std() < 1.25 * (simulated - wanted).std() < wanted.std() / 2, name
            if name == "executorch":  # with an app's weight cache
                assert run_on_runner(path, images, tmp_path) == logits.tobytes()
