"""A .pte for ExecuTorch's XNNPACK backend."""

import copy
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.lowered_backend_module import LoweredBackendModule, get_lowered_backend_modules
from executorch.exir.schema import BackendDelegateInlineData, DelegateCall, KernelCall
from torch import Tensor, nn

from converters.quantization.layers import Recipe
from converters.rewrites.attention import flatten_attention
from converters.rewrites.convolutions import transpose_for_shuffle
from converters.rewrites.norms import keep_tokens_centred
from converters.rewrites.recurrence import Step, unroll_recurrences
from converters.targets import COMMON_REWRITES, Lowering, Target
from converters.targets.executorch.partitioner import BACKEND, delegated
from converters.targets.executorch.weight_cache import adapt_to_weight_cache
from edge.contract import LR_SIZE, Metadata
from edge.errors import CheckFailed
from edge.runtimes.checksum import BLANK_CHECKSUM, with_checksum
from edge.runtimes.xnnpack import Delegate, constants_freed_in_apps

PRODUCTS = re.compile(r"aten::(convolution|linear|mm|bmm|addmm)$")


class Zeros(nn.Module):
    """Stands for a step while the compiler works out shapes: each of its passes runs every call of every delegate."""

    def __init__(self, shapes: list[torch.Size]) -> None:
        super().__init__()
        self.shapes = shapes

    def forward(self, *_: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.zeros, self.shapes))


class LoweredStep(nn.Module):
    """A recurrent step as one call of a delegate, which orders its inputs and outputs in its own way."""

    def __init__(self, step: Step, example: tuple[Tensor, ...]) -> None:
        super().__init__()
        example = tuple(torch.zeros(tensor.shape) for tensor in example)
        program = delegated(torch.export.export(step, example)).exported_program()
        [lowered] = get_lowered_backend_modules(program.graph_module)
        [call] = program.graph.find_nodes(op="call_function", target=torch.ops.higher_order.executorch_call_delegate)
        self.inputs = [program.graph_signature.user_inputs.index(node.name) for node in call.args[1:]]
        self.outputs = [node.args[1] for node in program.graph.output_node().args[0]]
        shapes = torch.export.export(Zeros([example[-1].shape] * step.states), tuple(example[i] for i in self.inputs))
        self.delegate = LoweredBackendModule(
            shapes, BACKEND, lowered.processed_bytes, [], lowered.named_data_store_output
        )

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        results = self.delegate(*(arguments[index] for index in self.inputs))
        return tuple(results[index] for index in self.outputs)


def with_lowered_steps(model: nn.Module, example: Tensor) -> nn.Module:
    """Lower each recurrent step once, as a delegate of its own, where unrolling would lower it hundreds of times."""
    model = copy.deepcopy(model)
    steps = {name: module for name, module in model.named_modules() if isinstance(module, Step)}
    inputs: dict[nn.Module, tuple[Tensor, ...]] = {}
    hooks = [step.register_forward_pre_hook(inputs.__setitem__) for step in steps.values()]
    model(example)
    for hook in hooks:
        hook.remove()
    for name, step in steps.items():
        model.set_submodule(name, LoweredStep(step, inputs[step]))
    return model


def share_delegates(program: Any, plan: Any) -> None:
    """Point all the calls of a step at one delegate, so its weights are packed once and stay in the cache."""
    shared: dict[bytes, int] = {}
    delegates: list[Any] = []
    for instruction in plan.chains[0].instructions:
        if isinstance(call := instruction.instr_args, DelegateCall):
            delegate = plan.delegates[call.delegate_index]
            call.delegate_index = shared.setdefault(
                program.backend_delegate_data[delegate.processed.index].data, len(shared)
            )
            if call.delegate_index == len(delegates):
                delegate.processed.index = call.delegate_index
                delegates.append(delegate)
    plan.delegates = delegates
    program.backend_delegate_data = [BackendDelegateInlineData(data) for data in shared]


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
        delegated(exported, asdict(metadata) | {"checksum": BLANK_CHECKSUM}).to_executorch().buffer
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
    suffix=".pte",
    rewrites=[*COMMON_REWRITES, transpose_for_shuffle, keep_tokens_centred, flatten_attention, unroll_recurrences],
    # Static int8 would round the gates and the logits too; the dynamic kernels give floats and cost little on few rows.
    recipe=Recipe(activations=(nn.LeakyReLU, nn.ELU), dynamic=("rnn", "gru.")),
    lower=lower,
    packages=("executorch",),
)
