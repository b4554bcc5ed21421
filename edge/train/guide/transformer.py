"""The Transformer recognizer whose attention guides both papers' losses, with the authors' layer names."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from edge.models.layers.attention import join_heads, split_heads
from edge.models.layers.feed_forward import FeedForward
from edge.models.layers.position import sinusoids
from edge.models.layers.std_norm import StdNorm

MAX_TOKENS = 5000


@dataclass(frozen=True)
class TransformerConfig:
    """The defaults are the authors' size."""

    channels: tuple[int, ...] = (64, 128, 256, 256, 512, 512)  # two plain convolutions, then four stages
    blocks: tuple[int, ...] = (1, 2, 5, 3)
    width: int = 1024
    heads: int = 16
    # The authors' deep encoder learns positions from its padding; a shallow one has to be told.
    coded_positions: bool = False


SIZES = {
    "authors": TransformerConfig(),
    "small": TransformerConfig((16, 32, 32, 48, 48, 64), (1, 0, 1, 0), width=128, heads=4, coded_positions=True),
}


def conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(
            *([conv(inputs, outputs), nn.BatchNorm2d(outputs)] if inputs != outputs else [])
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class Encoder(nn.Sequential):
    """N x 1 x 32 x 128 -> N x width x 8 x 32."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        width = 1

        def add_conv(name: str, norm_name: str, outputs: int) -> int:
            self.add_module(name, conv(width, outputs))
            self.add_module(norm_name, nn.BatchNorm2d(outputs))
            self.add_module(f"{name}_relu", nn.ReLU())
            return outputs

        for number, outputs in enumerate(config.channels[:2], 1):
            width = add_conv(f"conv{number}", f"bn{number}", outputs)
            self.add_module(f"pool{number}", nn.MaxPool2d(2))
        for number, (outputs, count) in enumerate(zip(config.channels[2:], config.blocks, strict=True), 1):
            blocks = [BasicBlock(outputs if index else width, outputs) for index in range(count)]
            self.add_module(f"layer{number}", nn.Sequential(*blocks))
            width = outputs if blocks else width
            if number < 4:
                width = add_conv(f"layer{number}_conv", f"layer{number}_bn", outputs)
        add_conv("layer4_conv2", "layer4_conv2_bn", config.width)


class MappedAttention(nn.Module):
    """Multi-head attention that also returns its maps."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(4))

    def forward(self, asking: Tensor, asked: Tensor, causal: bool = False) -> tuple[Tensor, Tensor]:
        query, key, value = (split_heads(self.linears[i](x), self.heads) for i, x in enumerate((asking, asked, asked)))
        scores = query @ key.mT / query.shape[-1] ** 0.5
        if causal:
            scores = scores + scores.new_full(scores.shape[-2:], -torch.inf).triu(1)
        maps = scores.float().softmax(-1)
        return self.linears[3](join_heads(maps.to(value.dtype) @ value)), maps


class TransformerDecoder(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.mask_multihead, self.mul_layernorm1 = MappedAttention(width, heads), StdNorm(width)
        self.multihead, self.mul_layernorm2 = MappedAttention(width, heads), StdNorm(width)
        self.pff, self.mul_layernorm3 = FeedForward(width, 2 * width), StdNorm(width)

    def forward(self, tokens: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.mul_layernorm1(tokens + self.mask_multihead(tokens, tokens, causal=True)[0])
        seen, maps = self.multihead(tokens, pixels)
        tokens = self.mul_layernorm2(tokens + seen)
        return self.mul_layernorm3(tokens + self.pff(tokens)), maps


class TransformerRecognizer(nn.Module):
    """Teacher-forced. Token 0 is the start, the end and the padding."""

    def __init__(self, config: TransformerConfig, classes: int) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.embedding = nn.Embedding(classes, config.width // 2)
        nn.init.normal_(self.embedding.weight, std=(config.width // 2) ** -0.5)
        self.decoder = TransformerDecoder(config.width, config.heads)
        self.generator = nn.Linear(config.width, classes)
        self.token_code = nn.Buffer(sinusoids(MAX_TOKENS, config.width // 2), persistent=False)
        self.column_code = nn.Buffer(
            sinusoids(32, config.width).repeat(8, 1) * config.coded_positions, persistent=False
        )

    def forward(self, grey: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of N x T targets (N x T x classes), and the cross-attention maps (N x heads x T x 256)."""
        pixels = self.encoder(grey).flatten(2).mT + self.column_code
        embedded = self.embedding(nn.functional.pad(targets, (1, -1))) * self.embedding.embedding_dim**0.5
        tokens = torch.cat([embedded, self.token_code[: targets.shape[1]].expand_as(embedded)], -1)
        tokens, maps = self.decoder(tokens, pixels)
        return self.generator(tokens), maps
