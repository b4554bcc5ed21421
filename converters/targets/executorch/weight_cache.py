"""Make a finished .pte right under XNNPACK's weight cache, which ExecuTorch's Android and iOS builds turn on.

The cache has two traps:

- Before ExecuTorch 1.6 it frees every named constant after loading, also those that XNNPACK goes on reading. So those
  move into the delegate's own bytes, which last as long as the program if they are not stored as a segment.
- It finds packed weights by name, across all the models of a process. A name is the hash of the weights, but what is
  packed holds the activations' scales too. So each name is made particular to its graph.
"""

import hashlib
from typing import Any

from edge.runtimes.xnnpack import Delegate


def adapt_to_weight_cache(file: Any, delegates: list[Delegate]) -> None:
    """Change a deserialized .pte and its delegates in place. Serialize it with `extract_delegate_segments=False`."""
    by_name, renamed = file.named_data.pte_data, {}
    for stored, delegate in zip(file.program.backend_delegate_data, delegates, strict=True):
        graph_hash = hashlib.sha256(stored.data).hexdigest()[:32]
        for entry in delegate.unpacked_constants():
            delegate.embed(entry, bytes(file.named_data.buffers[by_name[entry["named_key"]].buffer_index]))
        for index, entry in enumerate(delegate.graph["constant_data"]):
            if name := entry.get("named_key"):
                entry["named_key"] = f"{graph_hash}-{index}"
                renamed[entry["named_key"]] = by_name[name]
    file.named_data.pte_data = renamed
