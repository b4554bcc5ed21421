"""A .pte for ExecuTorch's XNNPACK backend."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from executorch.exir.schema import DelegateCall, KernelCall
from torch import nn

from converters.quantization.layers import Recipe
from converters.rewrites.attention import flatten_attention
from converters.rewrites.convolutions import transpose_for_shuffle
from converters.rewrites.norms import keep_tokens_centred
from converters.rewrites.recurrence import unroll_recurrences
from converters.targets import COMMON_REWRITES, Lowering, Target
from converters.targets.executorch.partitioner import lower_to_xnnpack
from converters.targets.executorch.steps import share_delegates, with_lowered_steps
from converters.targets.executorch.weight_cache import adapt_to_weight_cache
from edge.contract import LR_SIZE, Metadata
from edge.errors import CheckFailed
from edge.runtimes.checksum import BLANK_CHECKSUM, with_checksum
from edge.runtimes.executorch_internals import deserialize_pte_binary, serialize_pte_binary
from edge.runtimes.xnnpack import Delegate, constants_freed_in_apps

PRODUCTS = re.compile(r"aten::(convolution|linear|mm|bmm|addmm)$")


def delegated_share(program: Any, plan: Any) -> float:
    """Of the operators that one image runs, the share inside XNNPACK."""
    sizes = [len(Delegate.from_bytes(stored.data).graph["xnodes"]) for stored in program.backend_delegate_data]
    calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
    inside = sum(sizes[call.delegate_index] for call in calls if isinstance(call, DelegateCall))
    return inside / (inside + sum(isinstance(call, KernelCall) for call in calls))


def lower(model: nn.Module, metadata: Metadata, path: Path) -> Lowering:
    example = torch.zeros(1, 3, *LR_SIZE)
    exported = torch.export.export(with_lowered_steps(model, example), (example,))
    file = deserialize_pte_binary(
        lower_to_xnnpack(exported, asdict(metadata) | {"checksum": BLANK_CHECKSUM}).to_executorch().buffer
    )
    [plan] = [plan for plan in file.program.execution_plan if plan.name == "forward"]
    share_delegates(file.program, plan)
    portable = [operator.name for operator in plan.operators]
    if slow := list(filter(PRODUCTS.match, portable)):
        raise CheckFailed(f"{slow[0]} was left outside XNNPACK, where it would be very slow.")
    adapt_to_weight_cache(file)
    program = with_checksum(bytes(serialize_pte_binary(file, extract_delegate_segments=False)))
    if constants_freed_in_apps(program):
        raise CheckFailed("the program would read freed memory in an app, so it was not written.")
    path.write_bytes(program)
    return Lowering(delegated_share(file.program, plan), portable)


TARGET = Target(
    name="executorch",
    rewrites=[*COMMON_REWRITES, transpose_for_shuffle, keep_tokens_centred, flatten_attention, unroll_recurrences],
    # Static int8 would round the gates and the logits too; the dynamic kernels give floats and cost little on few rows.
    recipe=Recipe(activations=(nn.LeakyReLU, nn.ELU), dynamic=("rnn", "gru.")),
    lower=lower,
    packages=("executorch",),
)
