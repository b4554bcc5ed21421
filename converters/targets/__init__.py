"""One file a format. A target is a list of rewrites, a quantization recipe and a lowering call."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from converters.graph.graph import Graph
from converters.quantization.quantize import Recipe
from converters.rewrites import Rewrite
from converters.rewrites.activations import find_mish, leaky_relu_for_prelu, mish_without_softplus
from converters.rewrites.convolutions import shuffle_last
from converters.rewrites.layouts import (
    merge_duplicates,
    merge_layouts,
    pointwise_before_layouts,
    transpose_operands_once,
)
from converters.rewrites.norms import simplify_means
from converters.rewrites.products import (
    flatten_products,
    linears_for_constant_products,
    merge_linears,
    merge_sibling_products,
    scale_operands,
    scale_results,
)
from converters.rewrites.recurrence import split_recurrences
from converters.rewrites.reparameterization import reparameterize
from converters.rewrites.resampling import means_for_global_pools, resize_by_matrices
from converters.rewrites.scales import fold_into_next_linears, fold_into_previous_layer
from edge.contract import Metadata
from edge.errors import InputError
from edge.outputs import ARTIFACT_SUFFIXES
from edge.runtimes import missing_coreml

# Each list is in the order of use: the first brings like things together, and the last tidies what all others leave.
NORMALIZING_REWRITES: list[Rewrite] = [
    split_recurrences,
    linears_for_constant_products,
    means_for_global_pools,
    find_mish,
    leaky_relu_for_prelu,
    scale_operands,
    scale_results,
    merge_layouts,
    merge_duplicates,
    pointwise_before_layouts,
]
FUSING_REWRITES: list[Rewrite] = [
    fold_into_previous_layer,
    fold_into_next_linears,
    reparameterize,
    merge_linears,
    shuffle_last,
    merge_sibling_products,
    mish_without_softplus,
    resize_by_matrices,
    simplify_means,
    flatten_products,
]
TIDYING_REWRITES: list[Rewrite] = [pointwise_before_layouts, merge_layouts, transpose_operands_once, merge_duplicates]


def rewrites_with(*own: Rewrite) -> list[Rewrite]:
    """What helps on every runtime, with one target's own rewrites in their place."""
    return [*NORMALIZING_REWRITES, *FUSING_REWRITES, *own, *TIDYING_REWRITES]


@dataclass(frozen=True)
class Lowering:
    """What ExecuTorch's lowering left outside XNNPACK. The other formats have no such split."""

    delegated_share: float | None = None  # of the operators that one image runs
    portable_operators: list[str] = field(default_factory=list)
    portable_ms: dict[str, float] = field(default_factory=dict)  # what each costs an image, on this machine
    total_ms: float | None = None  # of all operators, where some are portable

    def portable_summary(self) -> str:
        costs = ", ".join(f"{name} {ms:.3f} ms" for name, ms in self.portable_ms.items())
        return f"{costs}, of {self.total_ms:.2f} ms an image on this machine" if costs else "nothing"


@dataclass(frozen=True)
class Target:
    name: str
    rewrites: list[Rewrite]
    recipe: Recipe
    lower: Callable[[Graph, Metadata, Path], Lowering]
    packages: tuple[str, ...]  # whose versions go into the artifact

    @property
    def suffix(self) -> str:
        return ARTIFACT_SUFFIXES[self.name]


def target_named(name: str) -> Target:
    if name == "coreml" and (reason := missing_coreml()):
        raise InputError(reason)
    return import_module(f"converters.targets.{name}").TARGET
