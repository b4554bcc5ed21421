"""Attention as plain batched matrix products, with no broadcasting inside a product."""

import math

import torch
from torch import Tensor, nn

from converters.rewrites.layers import as_linear, scaled
from edge.contract import LR_SIZE
from edge.models.layers.attention import DENOMINATOR_FLOOR, ShrinkingAttention, SoftmaxAttention
from edge.models.replace import replace_modules

# The mean over 1,024 tokens divides by this twice, once before the sum, which then fits in fp16.
TOKEN_ROOT = math.prod(LR_SIZE) ** 0.5


def as_rows(tokens: Tensor, heads: int) -> Tensor:
    """N x tokens x width -> (N heads) x tokens x d."""
    batch, count, width = tokens.shape
    return tokens.reshape(batch, count, heads, -1).transpose(1, 2).reshape(-1, count, width // heads)


def as_columns(tokens: Tensor, heads: int) -> Tensor:
    """N x tokens x width -> (N heads) x d x tokens."""
    return tokens.transpose(1, 2).reshape(len(tokens) * heads, -1, tokens.shape[1])


class FlatShrinkingAttention(nn.Module):
    """Keeps the tokens on the last axis, where the denominator is one more row of the numerator's product."""

    def __init__(self, attention: ShrinkingAttention) -> None:
        super().__init__()
        self.heads = attention.heads
        query, key, value, self.output = attention.linears
        self.value = scaled(value, 1 / TOKEN_ROOT)
        self.query, self.key = nn.Sequential(query, nn.ELU()), nn.Sequential(key, nn.ELU())

    def forward(self, tokens: Tensor, mixing: Tensor) -> Tensor:
        batch, count, width = tokens.shape
        d = width // self.heads
        key = as_columns(self.key(tokens), self.heads) + 1
        summary = torch.bmm(key, as_rows(self.value(tokens), self.heads)) / TOKEN_ROOT
        mixed = torch.bmm(mixing.reshape(-1, d, d), torch.cat([summary, key.mean(-1, keepdim=True)], 2))
        both = torch.bmm(mixed.transpose(1, 2), as_columns(self.query(tokens), self.heads) + 1)
        average = both[:, :d] / (both[:, d:] + DENOMINATOR_FLOOR)
        return self.output(average.reshape(batch, width, count).transpose(1, 2))


class FlatSoftmaxAttention(nn.Module):
    def __init__(self, attention: SoftmaxAttention) -> None:
        super().__init__()
        self.heads = attention.heads
        query, self.key, self.value, self.output = attention.linears
        self.query = scaled(query, (as_linear(query).out_features // self.heads) ** -0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        batch, count, _ = tokens.shape
        scores = torch.bmm(as_rows(self.query(tokens), self.heads), as_columns(self.key(tokens), self.heads))
        average = torch.bmm(scores.softmax(-1), as_rows(self.value(tokens), self.heads))
        return self.output(average.reshape(batch, self.heads, count, -1).transpose(1, 2).reshape(tokens.shape))


def flatten_attention(model: nn.Module) -> nn.Module:
    model = replace_modules(model, ShrinkingAttention, FlatShrinkingAttention)
    return replace_modules(model, SoftmaxAttention, FlatSoftmaxAttention)
