"""Pairs, LMDBs and streaming."""

import json
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge.data.datasets import open_data
from edge.data.samples import batches_of_windows, load_samples, sample_evenly
from tests.helpers import assert_refused, write_lmdb


def test_pairs_come_from_two_folders(command, crops, tmp_path):
    for name, size in ("LR", (64, 16)), ("HR", (128, 32)):
        (crops / name).mkdir()
        for path in crops.glob("*.png"):
            Image.open(path).resize(size).save(crops / name / path.name)
    assert command("edge.evaluate", "--data", crops, "--json", "r.json").status == 0
    average = json.loads((tmp_path / "r.json").read_text())["average"]
    assert (average["samples"], average["accuracy"]) == (6, 1)
    assert average["psnr"] > 18
    (crops / "HR/3.png").unlink()
    assert_refused(command("edge.evaluate", "--data", crops), "3.png", "no twin")


def test_data_sets_stream(tmp_path):
    def peak(count):
        splits = open_data(write_lmdb(tmp_path / str(count), count))
        tracemalloc.start()
        assert sum(map(len, batches_of_windows(load_samples(sample_evenly(splits, None), [])))) == count
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(2001)  # fills Python's caches and free lists, which would count once
    assert peak(2000)[0] < 1.3 * peak(200)[0]


def test_a_truncated_lmdb_is_refused(command, tmp_path):
    with (write_lmdb(tmp_path / "set", 50) / "data.mdb").open("r+b") as file:
        file.truncate(20_000)
    assert_refused(command("edge.evaluate", "--data", "set"), "truncated")


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.integers(1, 100))
def test_even_sampling_takes_distinct_entries_up_to_the_limit(sizes, limit):
    splits = {str(split): [(split, index) for index in range(size)] for split, size in enumerate(sizes)}
    chosen = list(sample_evenly(splits, limit))
    assert chosen == sorted(set(chosen))
    assert len(chosen) == min(limit, sum(sizes))
