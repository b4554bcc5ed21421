"""The user's own module, through every command and from Python."""

import json
import re
import runpy
import shlex
import sys

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import converters
import edge
from edge.errors import CheckFailed, InputError
from edge.runtimes import read_metadata
from edge.runtimes.mil_operators import OPERATORS
from tests.converters.networks import Layer
from tests.helpers import ROOT, assert_refused, word_image, write_numbers
from tests.tiny import tiny_pipeline

MANUAL = (ROOT / "docs/own-model.md").read_text()
NETWORK, SCRIPT = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
OPTIONS = ["--module", "my_net.py:Net", "--alphabet", "0123456789", "--input-size", "96x32"]


@pytest.fixture
def net(tmp_path, monkeypatch, untrained):
    """The manual's example, with its files in the current folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    (tmp_path / "my_net.py").write_text(NETWORK)
    write_numbers(tmp_path / "crops", 40)
    torch.manual_seed(0)
    net = runpy.run_path("my_net.py")["Net"]().eval()
    torch.save(net.recognizer.state_dict(), "digits.pth")
    return net


def test_the_manuals_example_runs_as_written(net, command, tmp_path):
    [lines] = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    results = [command(*shlex.split(line)[2:]) for line in lines.splitlines()]
    assert [result.status for result in results] == [0] * 4, [result.err for result in results]
    assert all("against your module Net" in results[index].out for index in (0, 3))
    assert len(results[1].out.splitlines()) == 40
    exec(SCRIPT, {})
    assert read_metadata(tmp_path / "digits.onnx").format_version == "2"


def test_every_command_takes_the_module_and_its_artifact(net, command, tmp_path):
    assert command("converters", "digits.pth", *OPTIONS).status == 0
    assert "server's SR" not in (tmp_path / "artifacts/report.html").read_text()
    assert command("converters.onnx", "digits.pth", *OPTIONS, "--precision", "fp32", "--output", "m.onnx").status == 0
    assert command("converters.diagnose", "digits.pth", *OPTIONS, "--artifact", "m.onnx").status == 0
    word_image("4817263590482716" * 2).save("crops/line.png")
    own = command("edge.read", "crops", "--model", "digits.pth", *OPTIONS)
    assert (own.status, own.out) == (0, command("edge.read", "crops", "--model", "m.onnx").out)
    assert command("edge.parity", "m.onnx", "--checkpoint", "digits.pth", *OPTIONS, "--data", "crops").status == 0
    assert command("edge.evaluate", "digits.pth", *OPTIONS, "--data", "crops", "--json", "e.json").status == 0
    assert json.loads((tmp_path / "e.json").read_text())["average"]["psnr"] is None
    assert command("edge.bench", "digits.pth", "m.onnx", *OPTIONS, "--runs", 2).status == 0
    assert_refused(command("edge.read", "crops", "--model", "m.onnx", "--save-sr", "sr"), "no SR image")


def test_the_benchmark_times_and_profiles_a_module_that_has_no_checkpoint(net, needs, command, tmp_path):
    needs("g++")
    quickly = ["--peers", "--threads", 1, "--turns", 1]
    assert command("benchmarks.speed", *OPTIONS, *quickly, "--json", "speed.json").status == 0
    contenders = json.loads((tmp_path / "speed.json").read_text())["yours"]["contenders"]
    assert [row["missed_limits"] for row in contenders.values()] == [[], []]
    assert command("converters.onnx", *OPTIONS, "--output", "m.onnx").status == 0
    assert "QLinearConv" in command("benchmarks.speed", "--profile", "m.onnx").out


def test_the_server_is_the_users_code_and_no_file_can_make_us_run_it(net, command, tmp_path):
    assert command("converters.onnx", "digits.pth", *OPTIONS, "--output", "m.onnx").status == 0
    edited = NETWORK.replace("2 * image.mean(1, keepdim=True) - 1", "9 - 9 * image[:, :1]")
    (tmp_path / "my_net.py").write_text(f"open('imported', 'w').close()\n{edited}")
    assert command("edge.parity", "m.onnx").status == 0
    assert_refused(command("edge.parity", "m.onnx", "--data", "crops"), "--module=my_net.py:Net", "--checkpoint=")
    assert not (tmp_path / "imported").exists()
    result = command("edge.parity", "m.onnx", "--checkpoint", "digits.pth", *OPTIONS)
    assert (result.status, "FAIL: logit error" in result.out) == (1, True)


def test_weights_load_from_any_envelope_and_code_from_a_package(net, tmp_path):
    weights = net.state_dict()
    save_file(weights, "a.safetensors")
    torch.save({"epoch": 3, "state_dict": {f"module.{name}": value for name, value in weights.items()}}, "b.pth")
    (tmp_path / "nets").mkdir()
    for name, code in {"__init__": "", "parts": NETWORK, "json": "from .parts import Net"}.items():
        (tmp_path / f"nets/{name}.py").write_text(code)
    cases = [("a.safetensors", "nets.parts:Net"), ("b.pth", "nets/json.py:Net"), ("digits.pth", "my_net.py:Net")]
    options = {"alphabet": "0123456789", "input_size": "96x32"}
    readers = [edge.Reader(net, **options), *(edge.Reader(path, module=code, **options) for path, code in cases)]
    assert len({reader.runtime.metadata.pipeline_hash for reader in readers}) == 1


RETURN = "return torch.cat([logits[..., -1:], logits[..., :-1]], -1)"
LINE = f"my_net.py:{1 + [line.strip() for line in NETWORK.splitlines()].index(RETURN)}"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (RETURN, "return logits if image.mean() > 0.5 else -logits", ["cannot be exported", LINE, "torch.where"]),
        (RETURN, "return torch.tensor(logits.numpy())", ["cannot be exported", LINE, "NumPy"]),
        (RETURN, "return logits.view(1, 99, 11)", ["96x32", LINE, "--input-size"]),
        (RETURN, "return logits.transpose(0, 1)", ["24 x 1 x 11", "transpose(0, 1)"]),
        (RETURN, "return logits.transpose(1, 2)", ["1 x 11 x 24", "transpose(1, 2)"]),
        (RETURN, "return logits[..., :9]", ["9 classes", "8 characters"]),
        (RETURN, "return logits.softmax(2)", ["probabilities"]),
        (RETURN, "return {'logits': logits}", ["dict", "(sr, logits)"]),
        (RETURN, "return image[:, :1], logits", ["1 x 1 x 32 x 96", "RGB"]),
        (RETURN, "return nn.functional.dropout(logits)", ["other outputs each time"]),
        ("import torch\n", "import no_such_package\n", ["cannot be imported", "my_net.py:1", "no_such_package"]),
        ("import torch\n", "raise SystemExit(0)\n", ["cannot be imported", "my_net.py:1"]),
        ('wrapper."""\n\n    def __init__(self', 'wrapper."""\n\n    def __init__(self, size', ["no arguments"]),
        ("class Net", "class Other", ["no class or function Net"]),
        ("self.gru = ", "self.extra = nn.PReLU()\n        self.gru = ", ["the file lacks extra.weight"]),
        ("bidirectional=True", "bidirectional=False", ["has no place for gru.weight_ih_l0_reverse"]),
        ("Linear(64, 11)", "Linear(64, 12)", ["classifier.weight", "[11, 64]"]),
    ],
)
def test_a_module_that_cannot_be_used_gets_its_line_or_shape_and_a_remedy(net, command, tmp_path, old, new, words):
    (tmp_path / "my_net.py").write_text(NETWORK.replace(old, new))
    assert_refused(command("converters.onnx", "digits.pth", *OPTIONS), *words)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--module", "my_net.py:Net"], "needs --alphabet"),
        (["--module", "my_net.py"], "FILE.py:NAME"),
        (["--module", "gone.py:Net"], "does not exist"),
        (["--input-size", "96x32"], "goes with --module"),
        ([*OPTIONS, "--input-size", "32x96"], "WIDTHxHEIGHT"),
        ([*OPTIONS, "--input-size", "99999x32"], "2048x256"),
        ([*OPTIONS, "--input-range", "signed"], "run as it is"),
    ],
)
def test_wrong_options_are_named(net, command, arguments, cause):
    assert_refused(command("converters.onnx", *arguments), cause)


def test_our_pipeline_takes_the_users_sr_network_and_is_left_as_it_was(tmp_path, untrained):
    model = tiny_pipeline()
    parts = nn.Conv2d(3, 12, 3, padding=1), nn.BatchNorm2d(12), nn.PixelShuffle(2)
    model.sr = Layer(lambda x, conv, norm, up: up(norm(conv(x.sub_(0.5)))).view(-1, 3, 32, 128), *parts)
    conversion = converters.convert(model.train(), tmp_path / "m.onnx", precision="fp32")
    assert (conversion.parity.passed, conversion.parity.verdict.reference.server) == (True, "your module Pipeline")
    assert (model.training, parts[1].num_batches_tracked) == (True, 0)
    assert edge.check_parity(tmp_path / "m.onnx", model).passed
    with pytest.raises(InputError, match="another checkpoint"):
        edge.check_parity(tmp_path / "m.onnx", tiny_pipeline())


def test_an_operator_that_our_interpreter_lacks_is_inconclusive_by_name(net, command, monkeypatch, tmp_path):
    monkeypatch.delitem(OPERATORS, "tanh")
    with pytest.raises(CheckFailed, match=r"inconclusive.*lacks the operator tanh"):
        converters.convert(net, "m.mlpackage", alphabet="0123456789", input_size="96x32")
    assert not (tmp_path / "m.mlpackage").exists()
    converters.convert(net, "m.mlpackage", alphabet="0123456789", input_size="96x32", verify=False)
    result = command("edge.parity", "m.mlpackage")
    assert (result.status, "INCONCLUSIVE: our Core ML interpreter lacks the operator tanh" in result.out) == (1, True)


def test_what_no_rewrite_knows_goes_to_the_stock_lowering_and_is_named_with_its_cost(net):
    model = Layer(lambda x, net: net(x).cumsum(1).log_softmax(2), net)
    conversion = converters.convert(model, "m.pte", alphabet="0123456789", input_size="96x32", precision="fp32")
    assert conversion.lowering.portable_operators == ["aten::cumsum", "aten::_log_softmax"]
    assert re.search(r"portable kernels: .*cumsum\S* \d\.\d+ ms", conversion.summary())


@pytest.mark.parametrize("suffix", [".pte", ".onnx", ".mlpackage"])
def test_an_operator_that_a_format_lacks_is_named(tmp_path, untrained, suffix):
    model = Layer(lambda x: torch.digamma(1 + x.mean(2).transpose(1, 2)))
    with pytest.raises(InputError, match=r"cannot lower the module .*digamma"):
        converters.convert(model, tmp_path / f"m{suffix}", alphabet="ab", precision="fp32")
