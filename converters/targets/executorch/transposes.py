"""Take needless transposes out of a finished XNNPACK graph.

ExecuTorch puts one before and after each run of image operators, to bring the channels last and back, and does not
see when the model's own transposes undo them.
"""

from typing import Any

TRANSPOSE, RESHAPE = "XNNStaticTranspose", "XNNStaticReshape"


def _input_roles(operands: dict[str, Any]) -> list[str]:
    return [role for role in operands if role.startswith("input") and role.endswith("_id")]


def _simplify(node: dict[str, Any], producers: dict[int, Any], dims: dict[int, list[int]]) -> None:
    """Merge a transpose or a reshape with one of its own kind before it."""
    operands = node["xnode_union"]
    before = producers.get(operands["input_id"])
    if before and before["xnode_union_type"] == node["xnode_union_type"]:
        operands["input_id"] = before["xnode_union"]["input_id"]
        if "perm" in operands:
            operands["perm"] = [before["xnode_union"]["perm"][axis] for axis in operands["perm"]]
    moved = [axis for axis in operands.get("perm", []) if dims[operands["input_id"]][axis] > 1]
    if "perm" in operands and moved == sorted(moved):
        del operands["perm"]
        node["xnode_union_type"], operands["new_shape"] = RESHAPE, dims[operands["output_id"]]
        _simplify(node, producers, dims)


def merge_transposes(graph: dict[str, Any]) -> None:
    """Change a delegate's graph in place."""
    tensors = [value["xvalue_union"].get("tensor_value", value["xvalue_union"]) for value in graph["xvalues"]]
    dims = {tensor["id_out"]: tensor["dims"] for tensor in tensors}
    producers: dict[int, Any] = {}
    same_as: dict[int, int] = {}
    for node in graph["xnodes"]:
        operands = node["xnode_union"]
        operands |= {role: same_as.get(operands[role], operands[role]) for role in _input_roles(operands)}
        if node["xnode_union_type"] in (TRANSPOSE, RESHAPE):
            _simplify(node, producers, dims)
        producers[operands["output_id"]] = node
        if node["xnode_union_type"] == RESHAPE and dims[operands["input_id"]] == dims[operands["output_id"]]:
            same_as[operands["output_id"]] = operands["input_id"]

    used, kept = set(graph["output_ids"]), []
    for node in reversed(graph["xnodes"]):
        if node["xnode_union"]["output_id"] in used:
            kept.append(node)
            used |= {value for role, value in node["xnode_union"].items() if role.endswith("_id")}
    graph["xnodes"] = kept[::-1]
