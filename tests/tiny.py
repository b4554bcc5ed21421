"""Small seeded models, with no default value (0 or 1) left to hide a mistake."""

import re
from dataclasses import replace

import torch
from torch import nn

from edge.contract import ALPHANUMERIC
from edge.models.architectures import build_sr
from edge.models.crnn import CRNN, CrnnConfig
from edge.models.layers.std_norm import StdNorm
from edge.models.layers.stn import SpatialTransformer
from edge.models.pipeline import Pipeline

TINY_ESTISR = {"channels": 16, "stem_kernel": 3, "token_width": 32, "layers": 1, "heads": 2, "hidden": 32}
TINY_CRNN = CrnnConfig(channels=(8, 8, 16, 16, 16, 16, 16), hidden=16, stages=1)


@torch.no_grad()
def enliven(model):
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.LayerNorm | StdNorm):
            for tensor in [*module.parameters(), *module.buffers()]:
                if tensor.is_floating_point():
                    tensor += 0.4 * torch.rand_like(tensor) - 0.2
        elif isinstance(module, nn.GRU) and module.bias:  # Core ML's own GRU puts these biases in the wrong place
            nn.init.normal_(module.bias_hh_l0)
        elif isinstance(module, SpatialTransformer):
            nn.init.normal_(module.stn_fc2.weight, std=0.1)
    return model


def tiny_pipeline(architecture="estisr", seed=0, recognizer=TINY_CRNN, input_range="standardized", **settings):
    torch.manual_seed(seed)
    depth = {"estisr": TINY_ESTISR | {"residual": True, "stn_width": 8}, "srcnn": {}, "bicubic": {}}
    sr = build_sr(architecture, **depth.get(architecture, {"blocks": 1}) | settings)
    crnn = CRNN(recognizer, len(ALPHANUMERIC) + 1)
    for module in [*crnn.cnn, *(sr if architecture == "srcnn" else [])]:
        if isinstance(module, nn.Conv2d):  # torch's default would let the signal die
            nn.init.kaiming_normal_(module.weight)
    return enliven(Pipeline(sr, crnn, ALPHANUMERIC, input_range)).eval()


@torch.no_grad()
def sharpen_attention(model):
    """Four times the query, key and value weights: what overflows a careless linear attention."""
    for name, parameter in model.named_parameters():
        if re.search(r"attention\.linears\.[012]\.weight", name):
            parameter *= 4
    return model


def extreme_images():
    checkerboard = (torch.arange(16)[:, None] + torch.arange(64)) % 2
    return torch.stack([checkerboard * 0, checkerboard * 0 + 1, checkerboard]).float()[:, None].repeat(1, 3, 1, 1)


# One of each architecture and switch.
VARIANTS = {
    "estisr": {"architecture": "estisr"},
    "estisr-paper-tail": {"architecture": "estisr", "residual": False, "recognizer": replace(TINY_CRNN, stages=2)},
    "estisr-plain": {"architecture": "estisr", "shrinking": False, "expansion": 0},
    "tsrn-mask": {"architecture": "tsrn", "mask": True, "stn": True},
    "tbsrn": {"architecture": "tbsrn"},
    "srresnet": {"architecture": "srresnet", "input_range": "signed"},
    "srcnn": {"architecture": "srcnn", "input_range": "unit"},
    "srcnn-stn": {"architecture": "srcnn", "stn": True},
    "srcnn-stn-corners": {"architecture": "srcnn", "stn": True, "align_corners": True},
}


class Sketch(nn.Module):
    """Lowers in a second or two, and has a constant that XNNPACK packs, one that it does not, and a matrix product."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = nn.Conv2d(3, 4, 3).requires_grad_(False)

    def forward(self, image):
        features = (self.conv(image) + 1).flatten(2)
        return features, torch.bmm(features, features.transpose(1, 2))
