"""Lower each recurrent step once, and call that one delegate at every step."""

from functools import cache

import torch
from executorch.exir.lowered_backend_module import LoweredBackendModule, get_lowered_backend_modules
from torch import Tensor, nn

from converters.graph.graph import Graph
from converters.rewrites.recurrence import Loop
from converters.targets.executorch.partitioner import BACKEND, lower_to_xnnpack


class Zeros(nn.Module):
    """Stands for a step while the compiler works out shapes: each of its passes runs every call of every delegate."""

    def __init__(self, shapes: list[torch.Size]) -> None:
        super().__init__()
        self.shapes = shapes

    def forward(self, *_: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.zeros, self.shapes))


class LoweredStep(nn.Module):
    """A recurrent step as one call of a delegate, which orders its inputs and outputs in its own way."""

    def __init__(self, step: nn.Module, example: tuple[Tensor, ...]) -> None:
        super().__init__()
        program = lower_to_xnnpack(torch.export.export(step, example)).exported_program()
        [lowered] = get_lowered_backend_modules(program.graph_module)
        [call] = program.graph.find_nodes(op="call_function", target=torch.ops.higher_order.executorch_call_delegate)
        self.inputs = [program.graph_signature.user_inputs.index(node.name) for node in call.args[1:]]
        self.outputs = [node.args[1] for node in program.graph.output_node().args[0]]
        shapes = torch.export.export(
            Zeros([example[-1].shape] * len(self.outputs)), tuple(example[i] for i in self.inputs)
        )
        shapes.module = cache(shapes.module)  # type: ignore[method-assign]  # or each of those calls builds it anew
        # All its calls share one handle, so that its weights are packed once and stay in the processor's cache.
        self.delegate = LoweredBackendModule(
            shapes,
            BACKEND,
            lowered.processed_bytes,
            [],
            lowered.named_data_store_output,
            share_handle_across_calls=True,
        )

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        results = self.delegate(*(arguments[index] for index in self.inputs))
        return tuple(results[index] for index in self.outputs)


def lower_steps(graph: Graph) -> None:
    """Lower each recurrent step once, as a delegate of its own, where unrolling would lower it hundreds of times."""
    for node in graph.nodes:
        if isinstance(loop := node.target, Loop):
            loop.step = LoweredStep(loop.step, loop.examples)
