"""Small seeded models, with no default value (0 or 1) left to hide a mistake."""

import torch
from torch import nn

from edge.contract import ALPHANUMERIC
from edge.models.architectures import build_sr
from edge.models.crnn import CRNN, CrnnConfig
from edge.models.pipeline import Pipeline
from edge.models.std_norm import StdNorm

TINY_ESTISR = {"channels": 16, "stem_kernel": 3, "token_width": 32, "layers": 1, "heads": 2, "hidden": 32}
TINY_CRNN = CrnnConfig(channels=(8, 8, 16, 16, 16, 16, 16), hidden=16, stages=1)


@torch.no_grad()
def enliven(model):
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.LayerNorm | StdNorm):
            for tensor in [*module.parameters(), *module.buffers()]:
                if tensor.is_floating_point():
                    tensor += 0.4 * torch.rand_like(tensor) - 0.2
    return model


def tiny_pipeline(architecture="estisr", seed=0, recognizer=TINY_CRNN, input_range="standardized", **settings):
    torch.manual_seed(seed)
    depth = {"estisr": TINY_ESTISR | {"residual": True, "stn_width": 8}, "srcnn": {}, "bicubic": {}}
    sr = build_sr(architecture, **depth.get(architecture, {"blocks": 1}) | settings)
    crnn = CRNN(recognizer, len(ALPHANUMERIC) + 1)
    for module in crnn.cnn:
        if isinstance(module, nn.Conv2d):  # torch's default would let the signal die before the LSTM
            nn.init.kaiming_normal_(module.weight)
    return enliven(Pipeline(sr, crnn, ALPHANUMERIC, input_range)).eval()
