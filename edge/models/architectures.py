"""The SR networks by name."""

from typing import Any

from edge.models.backbone import Backbone, BackboneConfig
from edge.models.estisr import ESTISR, EstisrConfig
from edge.models.layers.resize import Bicubic, BicubicConfig
from edge.models.srcnn import SRCNN, SrcnnConfig
from edge.models.srresnet import SRResNet
from edge.models.tbsrn import TBSRN
from edge.models.tsrn import TSRN

SrNetwork = ESTISR | Backbone | SRCNN | Bicubic

ARCHITECTURES: dict[str, tuple[Any, Any]] = {
    "estisr": (ESTISR, EstisrConfig),
    "tsrn": (TSRN, BackboneConfig),
    "tbsrn": (TBSRN, BackboneConfig),
    "srresnet": (SRResNet, BackboneConfig),
    "srcnn": (SRCNN, SrcnnConfig),
    "bicubic": (Bicubic, BicubicConfig),
}


def build_sr(architecture: str, **settings: Any) -> SrNetwork:
    network, config = ARCHITECTURES[architecture]
    return network(config(**settings))


def architecture_name(sr: SrNetwork) -> str:
    return next(name for name, (network, _) in ARCHITECTURES.items() if isinstance(sr, network))
