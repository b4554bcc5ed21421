"""Models as strangers write them."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper


def foreign_onnx(path, shape=("batch", 3, 48, "width"), kind=onnx.TensorProto.FLOAT, inputs=1, **saving):
    """It has other names than ours, and an output that is not float."""
    nodes = [helper.make_node("Conv", ["x0", "weight"], ["y"]), helper.make_node("ArgMax", ["y"], ["best"])]
    graph = helper.make_graph(
        nodes,
        "stranger",
        [helper.make_tensor_value_info(f"x{index}", kind, shape) for index in range(inputs)],
        [helper.make_empty_tensor_value_info("best")],
        [numpy_helper.from_array(np.ones((16, 3, 3, 3), np.float32), "weight")],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)]), path, **saving)
    return path


def foreign_pte(path, dynamic_width=False):
    from executorch.exir import to_edge

    open_sizes = [{3: torch.export.Dim("width", min=8, max=320)}] if dynamic_width else None
    exported = torch.export.export(torch.nn.Conv2d(3, 4, 3), (torch.zeros(1, 3, 48, 96),), dynamic_shapes=open_sizes)
    path.write_bytes(to_edge(exported).to_executorch().buffer)
    return path
