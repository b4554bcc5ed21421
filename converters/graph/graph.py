"""A model as ATen operators at one static shape, with its constants written into their arguments."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from converters.graph.nodes import signature
from converters.graph.recorder import Recorder, outline


class Graph:
    """Each node's `meta` has `val`, for its shape, and `module`, the name of the model's part that it came from."""

    def __init__(self) -> None:
        self.fx = fx.Graph()
        self.fused: list[str] = []  # what re-parameterization found, for the user

    @classmethod
    def record(cls, function: Callable[..., Any], *examples: Tensor) -> Graph:
        graph = cls()
        graph.finish(Recorder(graph.fx).record(function, *map(graph.add_input, examples)))
        return graph

    def add_input(self, example: Tensor) -> Node:
        node = self.fx.placeholder(f"input_{len(self.inputs)}")
        node.meta = {"val": outline(example), "module": None}
        return node

    def finish(self, outputs: Any) -> None:
        self.fx.output(tuple(outputs))
        for node in reversed(self.nodes):
            self.prune(node)

    def copy(self) -> Graph:
        """It shares the constants, which nothing ever changes in place."""
        graph = Graph()
        graph.fx.output(graph.fx.graph_copy(self.fx, {}))
        graph.fused = list(self.fused)
        return graph

    @property
    def nodes(self) -> list[Node]:
        return list(self.fx.nodes)

    @property
    def inputs(self) -> list[Node]:
        return self.fx.find_nodes(op="placeholder")

    @property
    def outputs(self) -> list[Any]:
        return list(self.fx.output_node().args[0])  # type: ignore[arg-type]

    def is_same_as(self, other: Graph) -> bool:
        """For a graph and its copy: whether no rewrite has changed either."""
        return list(map(signature, self.nodes)) == list(map(signature, other.nodes))

    def examples(self) -> tuple[Tensor, ...]:
        return tuple(torch.zeros(node.meta["val"].shape, dtype=node.meta["val"].dtype) for node in self.inputs)

    def calls(self, *targets: Any, last_first: bool = False) -> Iterator[Node]:
        """The calls of these operators, less any that are replaced before their turn comes."""
        return (node for node in self.nodes[:: -1 if last_first else 1] if node.target in targets and node.users)

    def insert(self, before: Node, function: Callable[..., Any], *args: Any) -> Any:
        """Add the operators that `function` calls on `args`. It is plain PyTorch, and gets a tensor for each node."""
        with self.fx.inserting_before(before):
            return Recorder(self.fx, before.meta.get("module")).record(function, *args)

    def insert_call(self, before: Node, target: Callable[..., Any], *args: Any, example: Any) -> Node:
        """Add one node that calls a function or a module as a whole. `example` is like its result."""
        with self.fx.inserting_before(before):
            node = self.fx.create_node("call_function", target, args, name="call")
        node.meta = {"val": outline(example), "module": before.meta.get("module")}
        return node

    def replace(self, node: Node, function: Callable[..., Any], *args: Any) -> Any:
        """Put what `function` makes of `args`, by default the node's own, in the node's place."""
        self.redirect(node, result := self.insert(node, function, *args or node.args))
        return result

    def append(self, node: Node, function: Callable[..., Any], *args: Any) -> Node:
        """Pass the node's result through `function`, before its users see it."""
        users = list(node.users)
        result = self.insert(node.next, function, node, *args)
        for user in users:
            user.replace_input_with(node, result)
        return result

    def redirect(self, old: Node, new: Any) -> None:
        """Give all the users of `old` the node `new` instead or, where `old` has several results, one of `new`."""
        if isinstance(new, tuple | list):
            for item in list(old.users):
                self.redirect(item, new[item.args[1]])  # type: ignore[index]
            map_arg(new, self.prune)
        else:
            for user in [user for user in old.users if user is not new]:
                user.args, user.kwargs = map_arg((user.args, user.kwargs), lambda x: new if x is old else x)
            self.prune(old)

    def prune(self, node: Node) -> Node:
        """Remove a node that nothing uses, and whatever only it used."""
        unused = [node]
        while unused:
            last = unused.pop()
            if last.op == "call_function" and not last.users and not last._erased:
                unused += last.all_input_nodes
                self.fx.erase_node(last)
        return node

    def to_module(self) -> fx.GraphModule:
        """For running and for exporting. Each use of a constant gets its own buffer, which a lowering may lay out."""
        graph, parts, copies = fx.Graph(), nn.Module(), dict[Node, Node]()

        def translate(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return copies[value] if isinstance(value, Node) else value
            name = f"constant_{len(graph.nodes)}"
            parts.register_buffer(name, value.clone(memory_format=torch.contiguous_format))
            return graph.create_node("get_attr", name)

        for node in self.nodes:
            args, kwargs = map_aggregate((node.args, node.kwargs), translate)
            if isinstance(node.target, nn.Module):
                parts.add_module(node.name, node.target)
                copies[node] = graph.create_node("call_module", node.name, args, name=node.name)
            else:
                copies[node] = graph.create_node(node.op, node.target, args, kwargs, node.name)
        return fx.GraphModule(parts, graph).eval()

    def export(self) -> torch.export.ExportedProgram:
        return torch.export.export(self.to_module(), self.examples())

    def items(self, node: Node) -> list[Node]:
        """A node for each result of a call that has several."""
        values = enumerate(node.meta["val"])
        return [self.insert_call(node.next, operator.getitem, node, index, example=value) for index, value in values]
