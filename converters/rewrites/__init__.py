"""Exact rewrites. Each changes a graph in place, where its precondition holds, into a form that deploys better."""

from collections.abc import Callable, Iterable

from converters.graph.graph import Graph

Rewrite = Callable[[Graph], None]


def apply_rewrites(graph: Graph, rewrites: Iterable[Rewrite]) -> Graph:
    """On a copy."""
    graph = graph.copy()
    for rewrite in rewrites:
        rewrite(graph)
    return graph
