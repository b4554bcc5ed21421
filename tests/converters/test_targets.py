"""What each format's lowering produces."""

import json
from itertools import product

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import edge
from converters.command import PRECISIONS
from converters.conversion import convert_job
from converters.job import Job
from converters.quantization.quantize import layers_of, quantize
from converters.rewrites import apply_rewrites
from converters.targets import target_named
from edge.checkpoints.source import ModelSource
from edge.data.embedded import embedded_samples
from edge.data.samples import stack_images
from edge.parity.check import check_file
from edge.runtimes import open_model
from edge.runtimes.coreml import read_package
from edge.runtimes.xnnpack import XNNHeader, deserialize_pte_binary
from tests.converters.networks import Layer
from tests.runner import on_arm, run_on_runner
from tests.tiny import VARIANTS, extreme_images, sharpen_attention, tiny_pipeline


def test_the_pte_is_all_xnnpack_with_int8_weights(bundled):
    file = deserialize_pte_binary(bundled[".pte"].read_bytes())
    [plan] = [plan for plan in file.program.execution_plan if plan.name == "forward"]
    assert plan.operators == []
    assert {delegate.id for delegate in plan.delegates} == {"XnnpackBackend"}
    assert len(plan.delegates) == 5  # a step of each LSTM, and what lies around the two
    assert all(
        XNNHeader.from_bytes(part.data[: XNNHeader.EXPECTED_LENGTH]).is_valid()
        for part in file.program.backend_delegate_data
    )
    weights = sum(p.numel() for p in edge.load().recognizer.parameters())
    assert weights < sum(map(len, file.named_data.buffers)) < 1.15 * weights  # a byte each


def test_the_runtime_itself_runs_every_weighted_layer_on_an_int8_kernel(bundled, command, tmp_path):
    assert command("benchmarks.speed", "--profile", bundled[".pte"], "--json", "p.json").status == 0
    calls = {name: row["calls"] for name, row in json.loads((tmp_path / "p.json").read_text())["operators"].items()}
    assert sum(count for name, count in calls.items() if name.startswith("Convolution") and "QC8" in name) == 14
    assert not [name for name in calls if name.startswith("Convolution") and "F32" in name]
    assert calls["Fully Connected (NC, F32) GEMM"] == 3  # the resizes' constant matrices


def test_the_onnx_file_is_standard_and_onnx_runtime_finds_its_integer_kernels(bundled, command, tmp_path):
    model = onnx.load(bundled[".onnx"])
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert not model.functions
    assert [value.name for value in (*model.graph.input, *model.graph.output)] == ["image", "sr", "logits"]
    assert command("benchmarks.speed", "--profile", bundled[".onnx"], "--json", "p.json").status == 0
    operators = set(json.loads((tmp_path / "p.json").read_text())["operators"])
    assert {"QLinearConv", "QGemm"} <= operators
    assert not {"Conv", "Gemm"} & operators


@pytest.mark.parametrize(
    ("kind", "directions", "width", "operator"),
    [(nn.LSTM, 1, 264, "Scan"), (nn.GRU, 2, 264, "Scan"), (nn.LSTM, 2, 12, "LSTM"), (nn.GRU, 1, 12, "GRU")],
)
def test_onnxs_int8_recurrences_take_any_batch_and_states(needs, tmp_path, kind, directions, width, operator):
    def read(image, rnn):
        state = image.mean() * torch.linspace(-3, 3, directions * 3 * width).reshape(directions, 3, width)
        outputs, last = rnn(image[0].transpose(0, 1), (state, -state) if kind is nn.LSTM else state)
        finals = last[0] + last[1] if kind is nn.LSTM else last
        return torch.cat([outputs.reshape(1, -1, 6), finals.reshape(1, -1, 6)], 1)

    torch.manual_seed(0)
    network, target = Layer(read, kind(24, width, bidirectional=directions > 1)).eval(), target_named("onnx")
    job = Job(ModelSource.of(network, alphabet="01234", input_size="24x8"))
    graph = quantize(apply_rewrites(job.graph, target.rewrites), {}, target.recipe)
    target.lower(graph, job.metadata(target, "int8"), path := tmp_path / "m.onnx")
    assert operator in {node.op_type for node in onnx.load(path).graph.node}
    image = torch.rand(1, 3, 8, 24)
    wanted = network(image).detach().numpy()
    assert np.abs(open_model(path).run(image.numpy()).logits - wanted).max() < 0.05 * wanted.std()
    needs("qemu-aarch64", "aarch64-linux-gnu-g++")
    emulated = np.frombuffer(run_on_runner(path, image.numpy(), tmp_path, **on_arm(tmp_path)), np.float32)
    assert np.abs(emulated - wanted.ravel()).max() < 0.05 * wanted.std()


def test_the_package_suits_vision_and_the_neural_engine(bundled):
    specification, *_ = read_package(bundled[".mlpackage"])
    [image] = specification.description.input
    assert (image.name, image.type.imageType.width, image.type.imageType.height) == ("image", 64, 16)
    assert list(specification.mlProgram.functions["main"].block_specializations) == ["CoreML7"]  # iOS 17
    steps = open_model(bundled[".mlpackage"]).interpreter.steps
    assert max(size for step in steps for size in step.outputs[0].shape) <= 16_384


def test_fp16_has_room_on_extreme_images_with_sharpened_attention(tmp_path, untrained):
    edge.save(sharpen_attention(edge.load()), tmp_path / "sharp.pth")
    convert_job(
        Job(ModelSource(tmp_path / "sharp.pth")), target_named("coreml"), "fp16", tmp_path / "m.mlpackage", verify=False
    )
    interpreter, peaks = open_model(tmp_path / "m.mlpackage").interpreter, []
    for image in extreme_images():
        interpreter({"image": 255 * image[None]}, lambda value: peaks.append(value.abs().max().item()))
    assert np.max(peaks) < 65504 / 4


def conversions():
    """Every variant in each format's default precision, and the other precisions where they take another path."""
    covered = ("estisr", "srcnn", "srcnn-stn-corners")  # by the bundled model, by the tests of faults, and below
    for target, (default, *others) in PRECISIONS.items():
        yield from ((target, default, variant) for variant in VARIANTS if variant not in covered)
        yield from ((target, precision, "estisr-paper-tail") for precision in others)
        yield target, "fp32", "srcnn-stn-corners"


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize(("target", "precision", "variant"), conversions())
def test_every_architecture_converts_and_passes_parity(command, needs, tmp_path, untrained, target, precision, variant):
    edge.save(tiny_pipeline(**VARIANTS[variant]), tmp_path / "m.pth")
    result = command(f"converters.{target}", "m.pth", "--precision", precision, "--json", "r.json")
    assert result.status == 0, result.err
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["output"] == f"artifacts/m-{precision}{target_named(target).suffix}"
    assert report["parity"]["verdict"]["passed"]
    assert report["float_layers"] == []
    if target == "executorch":
        has_sampler = variant.startswith("srcnn-stn")
        assert report["lowering"]["portable_operators"] == ["aten::grid_sampler_2d"] * has_sampler
        assert (report["lowering"]["delegated_share"] < 1) == has_sampler
        needs("g++")
        pte, images = tmp_path / report["output"], stack_images(embedded_samples("verification")[:3])
        settings = product(["weight_cache=0", "weight_cache=1"], ["load_mode=0", "load_mode=1"])
        assert len({run_on_runner(pte, images, tmp_path, *setting) for setting in settings}) == 1
    if target == "coreml":
        operators = {step.op_type for step in open_model(tmp_path / report["output"]).interpreter.steps}
        assert not {"softplus", "lstm", "gru", "upsample_bilinear"} & operators
    if target == "onnx" and "stn" not in variant:
        assert "GridSample" not in {node.op_type for node in onnx.load(tmp_path / report["output"]).graph.node}
    assert command("edge.parity").status == 0


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("name", ["executorch", "onnx"])
@pytest.mark.parametrize("first", [0, 1])
def test_any_mix_of_int8_and_float_layers_lowers_faithfully(tiny_checkpoint, tmp_path, untrained, name, first):
    job, target = Job(ModelSource(tiny_checkpoint)), target_named(name)
    form = apply_rewrites(job.graph, target.rewrites)
    mixed = quantize(form, job.ranges(form, target), target.recipe, list(layers_of(form))[first::2])
    target.lower(mixed, job.metadata(target, "int8"), path := tmp_path / f"m{target.suffix}")
    assert check_file(path, lambda *_: job.reference).verdict.passed


def test_simulation_sees_the_rounding_of_onnxs_recurrent_weights(tiny_checkpoint):
    job, target = Job(ModelSource(tiny_checkpoint)), target_named("onnx")
    graph, image = apply_rewrites(job.graph, target.rewrites), torch.rand(1, 3, 16, 64)
    rounded = quantize(graph, {}, target.recipe, layers_of(graph).keys() - {"recognizer.rnn.0.rnn"})
    assert 0 < (rounded.to_module()(image)[1] - graph.to_module()(image)[1]).abs().max() < 0.01
