"""TBSRN (Chen, Li and Xue, Scene Text Telescope): residual blocks with a Transformer layer over the pixels."""

from torch import Tensor, nn

from edge.models.backbone import CHANNELS, Backbone, BackboneConfig, Branch
from edge.models.layers.attention import SoftmaxAttention
from edge.models.layers.feed_forward import FeedForward
from edge.models.layers.position import Tokenizer, to_feature_map
from edge.models.layers.std_norm import StdNorm

WIDTH = 2 * CHANNELS


class FeatureEnhancer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokenizer = Tokenizer(WIDTH - CHANNELS)
        self.multihead = SoftmaxAttention(WIDTH, heads=4)
        self.mul_layernorm1 = StdNorm(WIDTH)
        self.pff = FeedForward(WIDTH, WIDTH)
        self.mul_layernorm3 = StdNorm(WIDTH)
        self.linear = nn.Linear(WIDTH, CHANNELS)

    def forward(self, features: Tensor) -> Tensor:
        tokens = self.tokenizer(features)
        tokens = self.mul_layernorm1(tokens + self.multihead(tokens))
        tokens = self.mul_layernorm3(tokens + self.pff(tokens))
        return to_feature_map(self.linear(tokens))


class TransformerBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branch = Branch(nn.Mish())
        self.feature_enhancer = FeatureEnhancer()

    def forward(self, x: Tensor) -> Tensor:
        return x + self.feature_enhancer(self.branch(x))


class TBSRN(Backbone):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config, TransformerBlock, nn.Mish())
