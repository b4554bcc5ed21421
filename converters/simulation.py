"""Judge a form of the model in PyTorch, before any runtime sees it, and find the layers that int8 hurts most."""

import math
from dataclasses import dataclass, replace

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from converters.calibration import Ranges
from converters.quantization import Int8Layer, Recipe, quantizable, quantize
from edge.contract import LR_SIZE, Metadata
from edge.data.embedded import embedded_samples
from edge.gate import TOLERANCES, Errors, Verdict, judge
from edge.reference import Reference, live
from edge.runtimes.torch import TorchRuntime
from edge.terminal import track

RANKING_SAMPLES = 16


def simulate(form: nn.Module, metadata: Metadata, reference: Reference) -> Verdict:
    return judge(reference, metadata, TorchRuntime(form, metadata, torch.device("cpu")).run)


def severity(errors: Errors) -> float:
    """The larger of the SR and logit errors, as a share of what the int8 gate allows."""
    limit = TOLERANCES["int8"]
    shares = 10 ** ((limit.sr_psnr_db - errors.sr_psnr_db) / 20), errors.logit_error / limit.logit_error
    return max(shares) if math.isfinite(sum(shares)) else math.inf


@dataclass(frozen=True)
class Sensitivity:
    layer: str
    severity: float
    sr_psnr_db: float
    logit_error: float


def rank_layers(model: nn.Module, metadata: Metadata, ranges: Ranges, recipe: Recipe) -> list[Sensitivity]:
    """What each layer costs when it alone is int8, worst first."""
    metadata = replace(metadata, calibration="")
    # Our own samples, not the user's calibration images: on those, a range that is too narrow would look fine.
    probes = embedded_samples("calibration")[:RANKING_SAMPLES]
    server = TorchRuntime(model, metadata, torch.device("cpu"))
    reference = live(server, probes, "ranking", {})
    layers, ranking = quantizable(model), []
    for layer in track(layers, "Ranking the layers"):
        errors = simulate(quantize(model, ranges, recipe, layers.keys() - {layer}), metadata, reference).errors
        assert errors
        ranking.append(Sensitivity(layer, severity(errors), errors.sr_psnr_db, errors.logit_error))
    return sorted(ranking, key=lambda row: -row.severity)


@torch.no_grad()
def multiply_accumulates(form: nn.Module) -> dict[str, int]:
    """Those of the convolutions and matrix products, for one image, by module; "Global" has them all."""
    with FlopCounterMode(display=False) as counter, torch.backends.mkldnn.flags(enabled=False):  # it hides the LSTM's
        form(torch.zeros(1, 3, *LR_SIZE))
    prefix = f"{type(form).__name__}."
    return {name.removeprefix(prefix): sum(flops.values()) // 2 for name, flops in counter.get_flop_counts().items()}


def int8_share(form: nn.Module) -> float:
    counts = multiply_accumulates(form)
    return (
        sum(counts[name] for name, module in form.named_modules() if isinstance(module, Int8Layer)) / counts["Global"]
    )
