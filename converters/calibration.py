"""The samples that set int8's ranges, and those ranges."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from edge.data.datasets import Sample, decode, in_batches, open_data, spread, stacked
from edge.data.embedded import embedded_samples
from edge.errors import InputError
from edge.terminal import track

MAX_SAMPLES = 256
WATCHED = (nn.Conv2d, nn.Linear, nn.ReLU, nn.LeakyReLU, nn.ELU)
Range = tuple[float, float]


@dataclass
class Ranges:
    """The least and greatest values that went into and came out of each module, by name."""

    inputs: dict[str, Range] = field(default_factory=dict)
    outputs: dict[str, Range] = field(default_factory=dict)


def calibration_samples(data: Path | None, unreadable: list[str]) -> list[Sample]:
    if data is None:
        return embedded_samples("calibration")
    samples = list(decode(spread(open_data(data), MAX_SAMPLES), unreadable))
    if not samples:
        raise InputError(f"none of the images in {data} can be read, so there is nothing to calibrate on.")
    return samples


def digests(samples: list[Sample]) -> str:
    return " ".join(sample.digest for sample in samples)


@torch.no_grad()
def calibrate(model: nn.Module, samples: list[Sample]) -> Ranges:
    ranges = Ranges()

    def watch(name: str, module: nn.Module) -> torch.utils.hooks.RemovableHandle:
        def widen(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            for known, tensor in ((ranges.inputs, inputs[0]), (ranges.outputs, output)):
                low, high = known.get(name, (0, 0))
                known[name] = min(low, tensor.amin().item()), max(high, tensor.amax().item())

        return module.register_forward_hook(widen)

    hooks = [watch(name, module) for name, module in model.named_modules() if isinstance(module, WATCHED)]
    for batch in track(list(in_batches(samples, 16)), "Calibrating"):
        model(torch.from_numpy(stacked(batch)))
    for hook in hooks:
        hook.remove()
    return ranges
