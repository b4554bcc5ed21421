"""A Core ML program for iOS 17 and later, with an image input."""

from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np

from converters.graph.graph import Graph
from converters.graph.nodes import aten
from converters.quantization.quantize import Recipe
from converters.rewrites.activations import prelu_by_clamps
from converters.rewrites.recurrence import LoopOnShortAxes, unroll_recurrences
from converters.targets import Lowering, Target, rewrites_with
from edge.contract import Metadata
from edge.runtimes.checksum import BLANK_CHECKSUM, with_checksum
from edge.runtimes.coreml import package_files

SENSITIVE_OPERATORS = ("floor", "round", "greater", "greater_equal", "less", "less_equal", "resample")


def half_precision() -> Any:
    """fp16, except for what leads to a threshold or a sampler's positions: those need more bits."""

    @cache
    def exact(block: Any) -> set[str]:
        names: set[str] = set()
        for operation in reversed(list(block.operations)):
            if operation.op_type in SENSITIVE_OPERATORS or operation.name in names:
                names |= {
                    operation.name,
                    *(variable.op.name for variable in operation.get_flattened_inputs() if variable.op),
                }
        return names

    return ct.transform.FP16ComputePrecision(lambda operation: operation.name not in exact(operation.enclosing_block))


def general_grid_samplers(graph: Graph) -> None:
    """coremltools knows the sampler only under its name for any number of axes."""
    for node in graph.calls(aten.grid_sampler_2d.default):
        node.target = aten.grid_sampler.default


def lower(graph: Graph, metadata: Metadata, path: Path) -> Lowering:
    # Unrolled, because the Neural Engine runs no LSTM or GRU operator, and Core ML's GRU is not torch's.
    unroll_recurrences(graph := graph.copy(), LoopOnShortAxes)
    general_grid_samplers(graph)
    [example] = graph.examples()
    package = ct.convert(
        graph.export().run_decompositions({}),
        inputs=[ct.ImageType("image", example.shape, scale=1 / 255, color_layout=ct.colorlayout.RGB)],
        outputs=[ct.TensorType(name, dtype=np.float32) for name in metadata.geometry.output_names],
        minimum_deployment_target=ct.target.iOS17,
        compute_precision=ct.precision.FLOAT32 if metadata.precision == "fp32" else half_precision(),
        skip_model_load=True,
    )
    package.user_defined_metadata.update(asdict(metadata), checksum=BLANK_CHECKSUM)
    package.short_description = f"Reads a {metadata.input_size} crop of text."
    package.save(str(path))
    model_file, weights_file = package_files(path)
    model_file.write_bytes(with_checksum(model_file.read_bytes(), weights_file.read_bytes()))
    return Lowering()


TARGET = Target(
    name="coreml",
    rewrites=rewrites_with(prelu_by_clamps),
    # Int8 activations are faster only on the newest Neural Engines, and slower on the CPU and GPU.
    recipe=Recipe(weights_only=True),
    lower=lower,
    packages=("coremltools",),
)
