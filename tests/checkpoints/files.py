import torch

from edge.models.crnn import CRNN, CrnnConfig


def crnn_weights(classes=37):
    return CRNN(CrnnConfig((8,) * 7, hidden=8), classes).state_dict()


def saved(content, path, **options):
    torch.save(content, path, **options)
    return path
