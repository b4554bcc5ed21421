"""A .pte under the settings of ExecuTorch's Android and iOS builds, through the device runner."""

import json
import platform
import shutil
from functools import partial

import numpy as np
import pytest
import torch

import edge
from converters.graph.export import export_graph
from converters.quantization.calibration import calibrate
from converters.quantization.quantize import quantize
from converters.targets import target_named
from edge.data.embedded import embedded_samples
from edge.data.samples import stack_images
from edge.errors import CheckFailed
from edge.outputs import reference_path
from edge.parity.gate import MIN_SAMPLES, judge
from edge.parity.reference_file import read_reference
from edge.runtimes import open_model
from edge.runtimes.torch import metadata_of
from edge.runtimes.xnnpack import Delegate, constants_freed_in_apps, deserialize_pte_binary
from tests.helpers import RELEASED, python
from tests.runner import on_arm, replay_on_runner, run_on_runner
from tests.tiny import Sketch, tiny_pipeline

IMAGES = stack_images(embedded_samples("verification")[:4])
OLDEST_EXECUTORCH = "1.5.1"  # of release 0.1.0's apps, and the last whose weight cache frees constants too early


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        ([], 1),
        ([], 4),
        (["load_mode=1"], 1),
        (["load_mode=3"], 1),
        (["weight_cache=0", "load_mode=1"], 1),
        (["workspace_sharing=0"], 1),
        (["workspace_sharing=1"], 2),
    ],
)
def test_no_setting_of_an_app_changes_an_output(needs, bundled, tmp_path, settings, threads):
    needs("g++")
    wanted = run_on_runner(bundled[".pte"], IMAGES, tmp_path, "weight_cache=0")
    assert run_on_runner(bundled[".pte"], IMAGES, tmp_path, *settings, threads=threads) == wanted
    sr, logits = open_model(bundled[".pte"]).run(IMAGES)
    assert np.concatenate([sr.reshape(4, -1), logits.reshape(4, -1)], 1).tobytes() == wanted


def test_the_onnx_engine_gives_the_bits_that_python_gets(needs, bundled, tmp_path):
    needs("g++")
    sr, logits = open_model(bundled[".onnx"]).run(IMAGES)
    wanted = np.concatenate([sr.reshape(4, -1), logits.reshape(4, -1)], 1).tobytes()
    assert run_on_runner(bundled[".onnx"], IMAGES, tmp_path, threads=2) == wanted


def test_by_default_the_runner_meets_the_fault_that_an_app_would(needs, tmp_path):
    needs("g++")
    run = partial(run_on_runner, RELEASED / "digits.pte", IMAGES, tmp_path, release=OLDEST_EXECUTORCH)
    assert run() != run("weight_cache=0")


def test_the_oldest_executorch_passes_parity(needs, bundled, tmp_path):
    needs("g++")
    reference = read_reference(reference_path(bundled[".pte"]), MIN_SAMPLES)
    run = replay_on_runner(bundled[".pte"], reference, tmp_path, release=OLDEST_EXECUTORCH)
    assert judge(reference, open_model(bundled[".pte"]).metadata, run).outcome == "passed"


def test_valgrind_finds_no_bad_read_where_it_does_in_a_released_file(needs, bundled, tmp_path):
    needs("g++", "valgrind")
    valgrind = ["valgrind", "--quiet", "--error-exitcode=9", "--undef-value-errors=no"]
    assert run_on_runner(bundled[".pte"], IMAGES[:1], tmp_path, before=valgrind)
    assert run_on_runner(bundled[".pte"], IMAGES[:1], tmp_path, before=valgrind, release=OLDEST_EXECUTORCH)
    with pytest.raises(AssertionError, match="Invalid read"):
        run_on_runner(RELEASED / "digits.pte", IMAGES[:1], tmp_path, before=valgrind, release=OLDEST_EXECUTORCH)


# Plain `max` has SME, which Debian 12's qemu emulates wrongly.
@pytest.mark.parametrize("cpu", ["cortex-a76", "max,sme=off"], ids=["without i8mm", "with i8mm"])
@pytest.mark.parametrize("suffix", [".pte", ".onnx"])
def test_arms_int8_kernels_pass_parity(needs, bundled, tmp_path, cpu, suffix):
    needs("qemu-aarch64", "aarch64-linux-gnu-g++")
    reference = read_reference(reference_path(bundled[suffix]), MIN_SAMPLES)
    run = replay_on_runner(bundled[suffix], reference, tmp_path, **on_arm(tmp_path, cpu))
    verdict = judge(reference, open_model(bundled[suffix]).metadata, run)
    assert (verdict.outcome, verdict.failures, verdict.samples) == ("passed", [], MIN_SAMPLES)


TWO_MODELS = """
import ctypes, sys, torch
from importlib.resources import files
from executorch.extension.pybindings import portable_lib

class Span(ctypes.Structure):
    _fields_ = [("options", ctypes.c_char_p), ("count", ctypes.c_size_t)]

def outputs(*paths):
    modules = [portable_lib._load_for_executorch(path) for path in paths]
    return [module.forward([torch.linspace(0, 1, 3072).view(1, 3, 16, 64)])[1] for module in modules]

wanted = outputs(*sys.argv[1:])
runtime = ctypes.CDLL(str(files("executorch") / "lib/libexecutorch.so"))
set_option = runtime["_ZN10executorch7runtime10set_optionEPKcNS0_4SpanINS0_13BackendOptionEEE"]
cache_on = b"weight_cache_enabled".ljust(64, b"\\0") + b"\\1".ljust(260, b"\\0")
assert set_option(b"XnnpackBackend", Span(cache_on, 1)) == 0
print(*map(torch.equal, outputs(*sys.argv[1:]), wanted))
"""


@pytest.mark.skipif(platform.system() != "Linux", reason="it calls the Linux library by its symbol")
def test_two_calibrations_of_one_model_do_not_mix_in_one_app(tmp_path):
    """Their int8 weights are equal, but not the scales that are packed with them."""
    target, graph = target_named("executorch"), export_graph(Sketch(), torch.tensor(IMAGES[:1]))
    calibrated = calibrate(graph, embedded_samples("calibration")[:4])
    for name, limit in ("a", 1), ("b", 2):
        ranges = {node: (limit * low, limit * high) for node, (low, high) in calibrated.items()}
        target.lower(quantize(graph, ranges, target.recipe), metadata_of(tiny_pipeline()), tmp_path / f"{name}.pte")
    done = python("-c", TWO_MODELS, tmp_path / "a.pte", tmp_path / "b.pte")
    assert done.stdout == "True True\n", done.stderr


def test_a_graph_survives_being_read_and_written(bundled):
    for stored in deserialize_pte_binary(bundled[".pte"].read_bytes()).program.backend_delegate_data:
        assert Delegate.from_bytes(stored.data).to_bytes() == stored.data


@pytest.mark.parametrize("slip", ["constants left named", "delegates in segments"])
def test_the_converter_never_writes_the_fault_even_with_no_compiler(tmp_path, monkeypatch, slip):
    from converters.targets import executorch

    monkeypatch.setenv("PATH", "nowhere")
    if slip == "constants left named":
        monkeypatch.setattr(executorch, "adapt_to_weight_cache", lambda file, delegates: None)
    else:
        serialize = executorch.serialize_pte_binary
        monkeypatch.setattr(
            executorch, "serialize_pte_binary", lambda file, **_: serialize(file, extract_delegate_segments=True)
        )
    with pytest.raises(CheckFailed, match="freed memory"):
        executorch.lower(
            export_graph(Sketch(), torch.tensor(IMAGES[:1])), metadata_of(tiny_pipeline()), tmp_path / "m.pte"
        )
    assert not list(tmp_path.rglob("*.pte"))


def test_a_released_pte_fails_parity_but_still_reads(command, bundled, tmp_path):
    assert constants_freed_in_apps(bundled[".pte"].read_bytes()) == 0
    shutil.copy(RELEASED / "digits.pte", "old.pte")
    result = command("edge.parity", "old.pte", "--json", "r.json")
    assert (result.status, json.loads((tmp_path / "r.json").read_text())["outcome"]) == (1, "failed")
    assert "convert it again" in result.out
    [label] = (RELEASED / "numbers/labels.tsv").read_text().split()[1:2]
    assert edge.Reader("old.pte").read(RELEASED / "numbers/0.png")[0].text == label
