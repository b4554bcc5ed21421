"""ESTISR's cascade of decoder layers, one token a pixel."""

import torch
from torch import Tensor, nn

from edge.models.layers.attention import ShrinkingAttention, SoftmaxAttention
from edge.models.layers.generator import FeatureGenerator
from edge.models.layers.position import Tokenizer, to_feature_map


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, shrinking: bool) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = (ShrinkingAttention if shrinking else SoftmaxAttention)(width, heads)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))

    def forward(self, tokens: Tensor, *mixing: Tensor) -> Tensor:
        tokens = tokens + self.attention(self.attention_norm(tokens), *mixing)
        return tokens + self.feed_forward(self.feed_forward_norm(tokens))


def corrupt(tokens: Tensor) -> Tensor:
    """The paper's denoising step (Eq. 17): a random share of each sample's tokens becomes noise in [0, 1]."""
    least, draw = torch.rand(2, len(tokens), 1, 1, device=tokens.device)
    chosen = torch.rand_like(tokens[..., :1]) < least + (1 - least) * draw
    return torch.where(chosen, torch.randint_like(tokens, 256) / 255, tokens)


class Decoder(nn.Module):
    """N x C x 16 x 64 features in and out."""

    def __init__(
        self, channels: int, width: int, layers: int, heads: int, hidden: int, shrinking: bool, denoise: bool
    ) -> None:
        super().__init__()
        self.denoise = denoise
        self.generator = FeatureGenerator(channels, heads, width // heads) if shrinking else None
        self.tokenizer = Tokenizer(width - channels)
        self.layers = nn.ModuleList(DecoderLayer(width, heads, hidden, shrinking) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, channels)

    def stack(self) -> list[DecoderLayer]:
        return [layer for layer in self.layers if isinstance(layer, DecoderLayer)]

    def forward(self, features: Tensor) -> Tensor:
        mixing = [self.generator(features)] if self.generator else []
        tokens = self.tokenizer(features)
        if self.denoise and self.training:
            tokens = corrupt(tokens)
        for layer in self.layers:
            tokens = layer(tokens, *mixing)
        return to_feature_map(self.output(self.norm(tokens)))
