"""Softmax-shrinking linear attention, and the plain attention that it replaces."""

from torch import Tensor, nn
from torch.nn import functional as F

# Keeps the denominator above fp16's smallest normal number, 6e-5.
DENOMINATOR_FLOOR = 1e-3


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    return tokens.unflatten(-1, (heads, -1)).transpose(-3, -2)


def join_heads(tokens: Tensor) -> Tensor:
    return tokens.transpose(-3, -2).flatten(-2)


class SoftmaxAttention(nn.Module):
    """Multi-head attention, quadratic in the tokens. `linears` are query, key, value and output."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(4))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = (split_heads(self.linears[i](tokens), self.heads) for i in range(3))
        return self.linears[3](join_heads(F.scaled_dot_product_attention(query, key, value)))


class ShrinkingAttention(nn.Module):
    """The paper's Eq. 16, phi(Q) softmax(S) phi(K)^T V, normalised so that it is a weighted average of V."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(4))

    def forward(self, tokens: Tensor, mixing: Tensor) -> Tensor:
        """`mixing` is softmax(S): N x heads x d x d."""
        query, key, value = (split_heads(self.linears[i](tokens), self.heads) for i in range(3))
        query, key = F.elu(query) + 1, F.elu(key) + 1
        # Means over tokens, scaled before the product: the sums would overflow fp16.
        summary = mixing @ (key.transpose(-1, -2) / key.shape[-2] @ value)
        total = mixing @ key.mean(-2).unsqueeze(-1)
        return self.linears[3](join_heads(query @ summary / (query @ total + DENOMINATOR_FLOOR)))
