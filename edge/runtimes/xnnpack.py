"""The XNNPACK graphs inside a .pte, as data that can be examined and changed."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from edge.runtimes.executorch_internals import deserialize_pte_binary, size_before_segments
from edge.ui.terminal import libraries_silenced

with libraries_silenced():
    from executorch.backends.xnnpack.serialization.xnnpack_graph_serialize import XNNHeader

ALIGNMENT = 16
PACKED_OPERANDS = ("filter_id", "bias_id")  # XNNPACK copies these while loading; it reads all others at every run


def _flatc(option: str, content: bytes) -> bytes:
    """Translate a graph `--json` or `--binary`, with the FlatBuffers compiler that ExecuTorch ships."""
    schema = (files("executorch") / "backends/xnnpack/serialization/schema.fbs").read_text("utf-8")
    source, result = ("graph.bin", "graph.json") if option == "--json" else ("graph.json", "graph.bin")
    with tempfile.TemporaryDirectory() as folder:
        # Floats travel as their bits, because flatc prints only six decimals of them.
        Path(folder, "schema.fbs").write_text(re.sub(r"\bfloat\b", "uint", schema), "utf-8")
        Path(folder, source).write_bytes(content)
        command = [str(files("executorch") / "data/bin/flatc"), option, "--strict-json", "--defaults-json"]
        inputs = ["schema.fbs", "--", source] if option == "--json" else ["schema.fbs", source]
        subprocess.run([*command, *inputs], cwd=folder, check=True, capture_output=True)
        return Path(folder, result).read_bytes()


def _padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % ALIGNMENT)


@dataclass
class Delegate:
    """`graph` follows ExecuTorch's schema.fbs. A constant lies either in `constants` or, under a name, in the file."""

    graph: dict[str, Any]
    constants: bytes

    @classmethod
    def from_bytes(cls, content: bytes) -> Delegate:
        header = XNNHeader.from_bytes(content[: XNNHeader.EXPECTED_LENGTH])
        graph = content[header.flatbuffer_offset :][: header.flatbuffer_size]
        constants = content[header.constant_data_offset :][: header.constant_data_size]
        return cls(json.loads(_flatc("--json", graph)), constants)

    def to_bytes(self) -> bytes:
        graph = _flatc("--binary", json.dumps(self.graph).encode())
        start = len(_padded(bytes(XNNHeader.EXPECTED_LENGTH)))
        header = XNNHeader(start, len(graph), start + len(_padded(graph)), len(self.constants))
        return _padded(header.to_bytes()) + _padded(graph) + self.constants

    def unpacked_constants(self) -> list[dict[str, Any]]:
        """The entries of `constant_data` that XNNPACK goes on reading after it has loaded the graph."""
        operands = {
            value
            for node in self.graph["xnodes"]
            for role, value in node["xnode_union"].items()
            if role.endswith("_id") and role not in PACKED_OPERANDS
        }
        tensors = [value["xvalue_union"].get("tensor_value", value["xvalue_union"]) for value in self.graph["xvalues"]]
        indices = {tensor["constant_buffer_idx"] for tensor in tensors if tensor["id_out"] in operands}
        return [self.graph["constant_data"][index] for index in sorted(indices - {0})]  # 0 means "not a constant"

    def embed(self, entry: dict[str, Any], data: bytes) -> None:
        """Keep a constant in the delegate's own bytes."""
        del entry["named_key"]
        entry["offset"] = len(self.constants)
        self.constants += _padded(data) + bytes(ALIGNMENT)  # XNNPACK may read 16 bytes past a tensor


def constants_freed_in_apps(program: bytes) -> int:
    """How many constants an app would read after their memory has been freed.

    Android and iOS builds turn XNNPACK's weight cache on, and ExecuTorch before 1.6 then frees every named constant
    after loading. It also frees a delegate's own bytes, if they lie in a segment of the file.
    """
    before_segments = program[: size_before_segments(program)]
    return sum(
        "named_key" in entry or stored.data not in before_segments
        for stored in deserialize_pte_binary(program).program.backend_delegate_data
        for entry in Delegate.from_bytes(stored.data).unpacked_constants()
    )
