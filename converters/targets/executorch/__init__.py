"""A .pte for ExecuTorch's XNNPACK backend."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from executorch.exir.schema import DelegateCall, KernelCall

from converters.graph.graph import Graph
from converters.graph.nodes import aten
from converters.quantization.int8_graph import stay_in_int8
from converters.quantization.quantize import Recipe
from converters.rewrites import apply_rewrites
from converters.rewrites.activations import prelu_by_clamps
from converters.rewrites.convolutions import pad_by_slices
from converters.rewrites.layouts import expand_by_sum, transpose_for_shuffle
from converters.rewrites.norms import keep_tokens_centred, means_as_pools
from converters.rewrites.recurrence import unroll_recurrences
from converters.rewrites.resampling import pools_for_maxima
from converters.targets import Lowering, Target, rewrites_with
from converters.targets.executorch.internals import serialize_pte_binary
from converters.targets.executorch.partitioner import lower_to_xnnpack
from converters.targets.executorch.steps import lower_steps
from converters.targets.executorch.transposes import merge_transposes
from converters.targets.executorch.weight_cache import adapt_to_weight_cache
from edge.contract import Metadata
from edge.errors import CheckFailed
from edge.runtimes.checksum import BLANK_CHECKSUM, with_checksum
from edge.runtimes.executorch import operator_times_ms, operators_with_kernels
from edge.runtimes.executorch_internals import deserialize_pte_binary
from edge.runtimes.xnnpack import Delegate, constants_freed_in_apps

PROFILED_RUNS, PORTABLE_PREFIX = 5, "native_call_"


def delegated_share(delegates: list[Delegate], plan: Any) -> float:
    """Of the operators that one image runs, the share inside XNNPACK."""
    sizes = [len(delegates[handle.processed.index].graph["xnodes"]) for handle in plan.delegates]
    calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
    inside = sum(sizes[call.delegate_index] for call in calls if isinstance(call, DelegateCall))
    return inside / (inside + sum(isinstance(call, KernelCall) for call in calls))


def portable_costs(path: Path, graph: Graph) -> dict[str, Any]:
    events = list(operator_times_ms(path, np.stack(graph.examples() * PROFILED_RUNS)))
    costs = Counter[str]()
    for name, elapsed_ms in events:
        if name.startswith(PORTABLE_PREFIX):
            costs[name.removeprefix(PORTABLE_PREFIX)] += elapsed_ms / PROFILED_RUNS  # type: ignore[assignment]
    return {"portable_ms": dict(costs.most_common()), "total_ms": sum(ms for _, ms in events) / PROFILED_RUNS}


def lower(graph: Graph, metadata: Metadata, path: Path) -> Lowering:
    exported = apply_rewrites(graph, [stay_in_int8, means_as_pools, unroll_recurrences, lower_steps]).export()
    file = deserialize_pte_binary(
        lower_to_xnnpack(exported, asdict(metadata) | {"checksum": BLANK_CHECKSUM}).to_executorch().buffer
    )
    [plan] = [plan for plan in file.program.execution_plan if plan.name == "forward"]
    portable = [operator.name for operator in plan.operators]
    if missing := set(portable) - operators_with_kernels():
        raise NotImplementedError(f"it has no kernel for {', '.join(sorted(missing))}")
    delegates = [Delegate.from_bytes(stored.data) for stored in file.program.backend_delegate_data]
    if file.named_data:
        adapt_to_weight_cache(file, delegates)
    for stored, delegate in zip(file.program.backend_delegate_data, delegates, strict=True):
        merge_transposes(delegate.graph)
        stored.data = delegate.to_bytes()
    program = with_checksum(bytes(serialize_pte_binary(file, extract_delegate_segments=False)))
    if constants_freed_in_apps(program):
        raise CheckFailed("the program would read freed memory in an app, so it was not written.")
    path.write_bytes(program)
    lowering = Lowering(delegated_share(delegates, plan), portable)
    return replace(lowering, **portable_costs(path, graph)) if portable else lowering


TARGET = Target(
    name="executorch",
    rewrites=rewrites_with(
        transpose_for_shuffle, expand_by_sum, pad_by_slices, pools_for_maxima, prelu_by_clamps, keep_tokens_centred
    ),
    # Static int8 would round the gates and the logits too; the dynamic kernels give floats and cost little on few rows.
    recipe=Recipe(activations=(aten.leaky_relu.default, aten.elu.default), dynamic_rows=256, min_dynamic_recurrence=0),
    lower=lower,
    packages=("executorch",),
)
