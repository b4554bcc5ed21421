"""A Core ML program for iOS 17 and later, with an image input."""

from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from torch import nn

from converters.quantization.layers import Recipe
from converters.rewrites.attention import flatten_attention
from converters.rewrites.recurrence import unroll_recurrences_on_short_axes
from converters.targets import COMMON_REWRITES, Lowering, Target
from edge.contract import LR_SIZE, Metadata
from edge.runtimes.checksum import BLANK_CHECKSUM, with_checksum
from edge.runtimes.coreml import package_files


def half_precision() -> Any:
    """fp16, except for what leads to the mask's threshold or the sampler's positions: those need more bits."""

    @cache
    def exact(block: Any) -> set[str]:
        names: set[str] = set()
        for operation in reversed(list(block.operations)):
            if operation.op_type in ("floor", "resample") or operation.name in names:
                names |= {
                    operation.name,
                    *(variable.op.name for variable in operation.get_flattened_inputs() if variable.op),
                }
        return names

    return ct.transform.FP16ComputePrecision(lambda operation: operation.name not in exact(operation.enclosing_block))


def lower(model: nn.Module, metadata: Metadata, path: Path) -> Lowering:
    example = torch.zeros(1, 3, *LR_SIZE)
    package = ct.convert(
        torch.export.export(model, (example,)).run_decompositions({}),
        inputs=[ct.ImageType("image", example.shape, scale=1 / 255, color_layout=ct.colorlayout.RGB)],
        outputs=[ct.TensorType(name, dtype=np.float32) for name in ("sr", "logits")],
        minimum_deployment_target=ct.target.iOS17,
        compute_precision=ct.precision.FLOAT32 if metadata.precision == "fp32" else half_precision(),
        skip_model_load=True,
    )
    package.user_defined_metadata.update(asdict(metadata), checksum=BLANK_CHECKSUM)
    package.short_description = "Enlarges and reads a 64x16 crop of a word."
    package.save(str(path))
    model_file, weights_file = package_files(path)
    model_file.write_bytes(with_checksum(model_file.read_bytes(), weights_file.read_bytes()))
    return Lowering()


TARGET = Target(
    name="coreml",
    # Unrolled, because the Neural Engine runs no LSTM or GRU operator, and Core ML's GRU is not torch's.
    rewrites=[*COMMON_REWRITES, flatten_attention, unroll_recurrences_on_short_axes],
    # Int8 activations are faster only on the newest Neural Engines, and slower on the CPU and GPU.
    recipe=Recipe(weights_only=True),
    lower=lower,
    packages=("coremltools",),
)
