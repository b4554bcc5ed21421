from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from edge.checkpoints.torch_files import read_torch_file
from edge.errors import InputError
from tests.checkpoints.files import saved
from tests.checkpoints.test_loading import Trap

DTYPES = torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool
saved_as_stream = partial(saved, _use_new_zipfile_serialization=False)


@given(st.lists(st.tuples(st.sampled_from(DTYPES), st.integers(0, 5), st.integers(0, 5)), max_size=4))
def test_tensors_and_their_views_come_back_as_they_were(tmp_path_factory, kinds):
    content = {}
    for index, (dtype, rows, columns) in enumerate(kinds):
        tensor = (9 * torch.rand(rows, columns)).to(dtype)
        content |= {f"{index}": tensor, f"{index} turned": tensor.T, f"{index} cut": tensor[1:, ::2]}
    content["parameter"] = torch.nn.Parameter(torch.rand(3))
    path = saved_as_stream(content, tmp_path_factory.mktemp("stream") / "m.pth")
    torch.testing.assert_close(read_torch_file(path), content, rtol=0, atol=0)


def test_no_cut_file_opens(tmp_path):
    whole = saved_as_stream(
        {"a": torch.ones(5), "b": torch.ones(2, dtype=torch.int64)}, tmp_path / "m.pth"
    ).read_bytes()
    for length in range(20, len(whole)):
        (tmp_path / "m.pth").write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            read_torch_file(tmp_path / "m.pth")


def test_its_code_is_not_run(tmp_path):
    path = saved_as_stream({"a": torch.ones(1), "note": Trap(tmp_path / "ran")}, tmp_path / "m.pth")
    with pytest.raises(InputError, match="other code"):
        read_torch_file(path)
    assert not (tmp_path / "ran").exists()
