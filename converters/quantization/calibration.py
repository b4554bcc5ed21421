"""The ranges of values that int8 has to cover, layer by layer."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from edge.data.samples import Sample, batches_of_windows, stack_images
from edge.ui.terminal import track

WATCHED = (nn.Conv2d, nn.Linear, nn.ReLU, nn.LeakyReLU, nn.ELU)
Range = tuple[float, float]


@dataclass
class Ranges:
    """The least and greatest values that went into and came out of each module, by name."""

    inputs: dict[str, Range] = field(default_factory=dict)
    outputs: dict[str, Range] = field(default_factory=dict)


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
    for batch in track(list(batches_of_windows(samples, 16)), "Calibrating"):
        model(torch.from_numpy(stack_images(batch)))
    for hook in hooks:
        hook.remove()
    return ranges
