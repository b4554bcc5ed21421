"""ESTISR's low-level feature generator."""

from torch import Tensor, nn

POOLED_PIXELS = 16 * 16


class FeatureGenerator(nn.Module):
    """Condenses 16 x 64 features into softmax(S): one d x d matrix a head, whose rows sum to 1."""

    def __init__(self, channels: int, heads: int, head_width: int) -> None:
        super().__init__()
        if heads * head_width**2 % POOLED_PIXELS:
            raise ValueError(f"heads x head width squared must be a multiple of {POOLED_PIXELS}")
        self.shape = (heads, head_width, head_width)
        self.layers = nn.Sequential(
            nn.Conv2d(channels, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.MaxPool2d((1, 4)),
            nn.Conv2d(16, heads * head_width**2 // POOLED_PIXELS, 3, padding=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).reshape(-1, *self.shape).softmax(-1)
