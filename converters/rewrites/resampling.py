"""Rewrites of resizing and sampling."""

from torch import Tensor, nn
from torch.nn import functional as F

from edge.models.layers.resize import Resize, resize_matrix
from edge.models.layers.stn import POINTS, Spline
from edge.models.replace import replace_modules


class ResizeByMatrices(nn.Module):
    """A resize is linear along each axis: one constant matrix for the columns and one for the rows."""

    def __init__(self, resize: Resize) -> None:
        super().__init__()

        def matrix(axis: int) -> Tensor | None:
            source, target = resize.source[axis], resize.target[axis]
            return (
                None
                if source == target
                else resize_matrix(source, target, resize.mode, align_corners=resize.align_corners)
            )

        self.rows, self.columns = (nn.Buffer(m) if m is not None else None for m in (matrix(0), matrix(1)))

    def forward(self, image: Tensor) -> Tensor:
        if self.rows is not None:
            image = F.linear(image.transpose(2, 3), self.rows).transpose(2, 3)
        return image if self.columns is None else F.linear(image, self.columns)


def resize_by_matrices(model: nn.Module) -> nn.Module:
    """Core ML has no bicubic operator, and the other two runtimes' are slow."""
    return replace_modules(model, Resize, ResizeByMatrices)


class FoldedSpline(nn.Module):
    def __init__(self, spline: Spline) -> None:
        super().__init__()
        # In double precision, because the inverse's large entries cancel.
        matrix = spline.target_coordinate_repr.double() @ spline.inverse_kernel.double()[:, :POINTS]
        self.matrix = nn.Buffer(matrix.to(spline.inverse_kernel.dtype))

    def forward(self, points: Tensor) -> Tensor:
        return F.linear(points.transpose(1, 2), self.matrix).transpose(1, 2)


def fold_spline(model: nn.Module) -> nn.Module:
    """SRCNN's thin-plate spline is one constant matrix."""
    return replace_modules(model, Spline, FoldedSpline)
