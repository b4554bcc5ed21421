"""Take out what only training uses."""

from torch import nn

from edge.models.backbone import Backbone
from edge.models.estisr import ESTISR
from edge.models.replace import replace_modules


def drop_training_parts(model: nn.Module) -> nn.Module:
    """The STN that aligned the training pairs, and dropout."""
    model = replace_modules(model, nn.Dropout, lambda _: nn.Identity())
    for module in list(model.modules()):
        if isinstance(module, ESTISR | Backbone):
            module.stn = None
    return model
