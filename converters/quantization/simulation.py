"""Judge a rewritten or quantized model in PyTorch, before any runtime sees it, and count its work."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from converters.quantization.layers import Int8Layer
from edge.contract import LR_SIZE, Metadata
from edge.parity.gate import Verdict, judge
from edge.parity.reference import Reference
from edge.runtimes.torch import TorchRuntime


def simulate(model: nn.Module, metadata: Metadata, reference: Reference) -> Verdict:
    return judge(reference, metadata, TorchRuntime(model, metadata, torch.device("cpu")).run)


@torch.no_grad()
def multiply_accumulates(model: nn.Module) -> dict[str, int]:
    """Those of the convolutions and matrix products, for one image, by module; "Global" has them all."""
    with FlopCounterMode(display=False) as counter, torch.backends.mkldnn.flags(enabled=False):  # it hides the LSTM's
        model(torch.zeros(1, 3, *LR_SIZE))
    prefix = f"{type(model).__name__}."
    return {name.removeprefix(prefix): sum(flops.values()) // 2 for name, flops in counter.get_flop_counts().items()}


def int8_share(model: nn.Module) -> float:
    counts = multiply_accumulates(model)
    return (
        sum(counts[name] for name, module in model.named_modules() if isinstance(module, Int8Layer)) / counts["Global"]
    )
