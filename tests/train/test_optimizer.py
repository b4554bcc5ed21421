"""The optimizer, in each precision."""

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from edge.train.optimizer import Optimizer


class ProductTypes(TorchDispatchMode):
    """Notes the type of each matrix product."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if func.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm):
            self.seen.add(result.dtype)
        return result


def one_update(bf16):
    torch.manual_seed(0)
    layer = nn.Conv2d(16, 32, 3).to(memory_format=torch.channels_last)
    before = layer.weight.detach().clone()
    layer(torch.randn(4, 16, 8, 8)).square().sum().backward()
    with ProductTypes() as products:
        Optimizer(layer, 1e-2, bf16).step(0.1)
    return layer.weight.detach() - before, products.seen


@pytest.mark.parametrize(("bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_muon_multiplies_in_the_runs_precision(bf16, dtype):
    assert one_update(bf16)[1] == {dtype}


def test_both_precisions_make_the_same_update_but_for_rounding():
    rounded, exact = one_update(True)[0], one_update(False)[0]
    assert (rounded - exact).norm() < 0.05 * exact.norm()
