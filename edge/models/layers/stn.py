"""The spatial transformer of the TextZoom family: a small network that steers a thin-plate spline."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

POINTS = 20


def control_points() -> Tensor:
    """Ten (x, y) points along the top of the unit square, then ten along the bottom."""
    xs, ys = (
        torch.linspace(0.05, 0.95, POINTS // 2, dtype=torch.float64),
        torch.tensor([0.05, 0.95], dtype=torch.float64),
    )
    return torch.cartesian_prod(ys, xs).flip(1)


class Spline(nn.Module):
    """The thin-plate spline: the control points' sources (N x 20 x 2) -> every pixel's source (N x HW x 2).

    Its two constants stay apart, in the authors' order, because float32 rounding here is visible in the image.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        anchors = control_points()

        def basis(points: Tensor) -> Tensor:
            squared = (points[:, None] - anchors).square().sum(-1)
            return torch.cat([torch.xlogy(squared, squared) / 2, torch.ones_like(points[:, :1]), points], 1)

        rows = basis(anchors)
        pixels = torch.cartesian_prod(*(torch.linspace(0, 1, length, dtype=torch.float64) for length in size)).flip(1)
        self.inverse_kernel = nn.Buffer(
            torch.cat([rows, F.pad(rows[:, POINTS:].T, (0, 3))]).inverse().float().contiguous()
        )
        self.target_coordinate_repr = nn.Buffer(basis(pixels).float())

    def forward(self, points: Tensor) -> Tensor:
        with torch.autocast(points.device.type, enabled=False):
            padded = F.pad(points.to(self.inverse_kernel.dtype), (0, 0, 0, 3))
            return self.target_coordinate_repr @ (self.inverse_kernel @ padded)


class Sampler(nn.Module):
    """Bilinear sampling of an image at N x H x W x 2 positions in [-1, 1], with zeros outside."""

    def __init__(self, align_corners: bool) -> None:
        super().__init__()
        self.align_corners = align_corners

    def forward(self, image: Tensor, grid: Tensor) -> Tensor:
        return F.grid_sample(image, grid, align_corners=self.align_corners)


class SpatialTransformer(nn.Module):
    """Warps N x C x 16 x 64 to `size`. It starts as the identity, so a network trained behind it works without it."""

    def __init__(self, channels: int, width: int, size: tuple[int, int], align_corners: bool = True) -> None:
        super().__init__()
        self.size = size
        widths = [channels, *(min(width, limit) for limit in (32, 64, 128)), width, width, width]
        layers: list[nn.Module] = []
        for index in range(6):
            conv = nn.Conv2d(widths[index], widths[index + 1], 3, padding=1)
            layers.append(nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU()))
            if index < 5:
                layers.append(nn.MaxPool2d(2 if index < 4 else (1, 2)))
        hidden = 512 if width == 256 else width  # 256 is the authors' own size
        self.stn_convnet = nn.Sequential(*layers)
        self.stn_fc1 = nn.Sequential(nn.Linear(2 * width, hidden), nn.BatchNorm1d(hidden), nn.ReLU())
        self.stn_fc2 = nn.Linear(hidden, 2 * POINTS)
        self.stn_fc2.weight = nn.Parameter(torch.zeros(2 * POINTS, hidden))
        self.stn_fc2.bias = nn.Parameter(control_points().flatten().float())
        self.sampler = Sampler(align_corners)
        self.tps = Spline(size)

    def forward(self, image: Tensor) -> Tensor:
        points = self.stn_fc2(0.1 * self.stn_fc1(self.stn_convnet(image).flatten(1)))
        sources = self.tps(points.reshape(-1, POINTS, 2)).reshape(-1, *self.size, 2)
        return self.sampler(image, 2 * sources.clamp(0, 1) - 1)
