"""Through a real adb server and a real adbd. Stand-ins are for getprop, dumpsys and states that cannot be produced."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from android_bench import exchange
from android_bench.build import find_compiler
from android_bench.device import parse_cores
from android_bench.runners import find_runner
from edge.errors import InputError
from edge.outputs import reference_path
from edge.runtimes import read_metadata
from tests.foreign import foreign_onnx, foreign_pte
from tests.helpers import RELEASED, ROOT, assert_refused, python

BENCH = f"{shlex.quote(sys.executable)} -m android_bench --runs 20 --samples 32"
# For what is alike in both formats. It starts without torch, and so several times as fast.
BENCH_ONNX = f"{BENCH} artifacts/mobile-int8.onnx"

# A killed runner may be listed until its shell reaps it, but without its arguments.
LEFT_ON_DEVICE = "adb shell 'ls -A /data/local/tmp/estisr-edge; ps -A -o ARGS' > left"


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def on_device(needs, bundled, tmp_path):
    """Run a shell script with one device attached, in a folder whose artifacts/ has the bundled int8 files."""
    needs("adb", "bwrap", "ip", "mksh", "toybox", "g++")
    if os.geteuid() and not os.environ.get("CI"):
        pytest.skip("needs root, to give adbd a network of its own")
    (tmp_path / "artifacts").mkdir()
    for artifact in bundled[".pte"], bundled[".onnx"]:
        for file in artifact, reference_path(artifact):
            shutil.copy(file, tmp_path / "artifacts")

    def run(commands, **device_programs):
        (tmp_path / "bin").mkdir(exist_ok=True)
        for name, body in device_programs.items():
            script(tmp_path / "bin" / name, body)
        environment = os.environ | {"PYTHONPATH": str(ROOT), "ADB_DEVICE_BIN": str(tmp_path / "bin")}
        words = [sys.executable, ROOT / "tests/with-adb-device", "bash", "-c", commands]
        done = subprocess.run(
            words, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300, check=False
        )
        return SimpleNamespace(status=done.returncode, out=done.stdout, err=done.stderr)

    return run


def test_a_bare_linux_device_gives_figures_and_a_second_run_pushes_nothing(on_device, tmp_path):
    name = 'it\'s $(touch pwned) "é".pte'
    shutil.copy(tmp_path / "artifacts/mobile-int8.pte", tmp_path / name)
    result = on_device(
        f"set -e; {BENCH} {shlex.quote(name)} --threads 1 2 --json a.json --html a.html; echo second >&2; "
        f"{BENCH} --all; {LEFT_ON_DEVICE}; {BENCH} --clean; adb shell ls -A /data/local/tmp > empty"
    )
    assert result.status == 0, result.err
    assert ["Pushing" in part for part in result.err.split("second")] == [True, False]
    report = json.loads((tmp_path / "a.json").read_text())
    assert report["passed"]
    assert [(row["model"], row["threads"], len(row["cores"]), len(row["samples_ms"])) for row in report["results"]] == [
        (name, 1, 1, 20),
        (name, 2, 2, 20),
    ]
    row = report["results"][0]
    assert 0 < row["latency_ms"]["p50"] <= row["latency_ms"]["p90"] <= row["latency_ms"]["p99"]
    assert 0 < row["memory_before_load_mb"] < row["peak_memory_mb"] <= 25
    assert (row["device"]["android"], row["throttled"]) == (None, None)
    assert all(words in (tmp_path / "a.html").read_text() for words in ("Latency, ms", "threads: 1,", "threads: 2,"))
    assert ".scratch" not in (tmp_path / "left").read_text()
    assert (tmp_path / "empty").read_text() == ""
    assert not (tmp_path / "pwned").exists()


def test_one_portable_file_runs_both_formats_and_a_strangers_with_no_compiler(on_device, needs, bundled, tmp_path):
    needs("aarch64-linux-gnu-g++")
    for _ in range(2):  # it may replace its own earlier output
        assert python("-m", "android_bench.pack", cwd=tmp_path).returncode == 0
    models = [
        foreign_onnx(tmp_path / "a.onnx", save_as_external_data=True, size_threshold=0),
        bundled[".onnx"],
        foreign_pte(tmp_path / "b.pte"),
        bundled[".pte"],
    ]
    result = on_device(
        f"XDG_CACHE_HOME=$PWD/cache {BENCH} {shlex.join(map(str, models))} --runner runner.zip --input-size 192x48 "
        "--json a.json"
    )
    assert (result.status, result.out.count("UNCHECKED")) == (0, 2), result.err
    assert not (tmp_path / "cache").exists()
    report = json.loads((tmp_path / "a.json").read_text())
    assert [(row["model"], row["unchecked"], row["input_shape"][3]) for row in report["results"]] == list(
        zip([model.name for model in models], [True, False] * 2, [192, 64, 96, 64], strict=True)
    )
    assert [row["engine"].split()[0] for row in report["results"]] == ["ONNX", "ONNX", "ExecuTorch", "ExecuTorch"]
    assert (report["passed"], len(report["parity"]["artifacts"])) == (True, 2)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ({"format_version": 2}, "another release"),
        ({"format_version": 1, "processors": ["x86_64"]}, "--processor aarch64"),
        ([], "is damaged"),
    ],
)
def test_a_portable_file_that_does_not_fit_is_named(tmp_path, manifest, cause):
    with zipfile.ZipFile(tmp_path / "runner.zip", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
    with pytest.raises(InputError, match=cause):
        find_runner(tmp_path / "runner.zip", "executorch", "aarch64", tmp_path)


def test_a_second_run_waits_or_is_refused_and_harms_no_other(on_device, tmp_path):
    foreign_onnx(tmp_path / "a.onnx", (1, 3, 8, 8))
    foreign_pte(tmp_path / "b.pte")
    script(tmp_path / "runner", f"touch /tmp/started; until [ -e /tmp/go ]; do sleep 0.1; done; echo '{TIMINGS}'")
    result = on_device(
        f"{BENCH} b.pte --runner runner --json 1.json & until adb shell test -e /tmp/started; do sleep 0.2; done; "
        f"{BENCH} a.onnx --timeout 1 --clean; echo refused=$?; {BENCH} a.onnx --json 2.json 2> log & "
        "until grep -q Waiting log; do sleep 0.2; done; adb shell touch /tmp/go; wait"
    )
    assert ("refused=2" in result.out, "another run is still using" in result.err) == (True, True)
    assert [len(json.loads((tmp_path / f"{run}.json").read_text())["results"]) for run in (1, 2)] == [1, 1]


def test_a_device_left_in_fixed_performance_mode_is_noticed_and_restored_once(on_device, tmp_path):
    foreign_onnx(tmp_path / "a.onnx", (1, 3, 8, 8))
    result = on_device(
        f"{BENCH} a.onnx --fixed-performance --clean; adb shell touch /tmp/mended; {BENCH} a.onnx; {BENCH} a.onnx; "
        "adb shell cat /tmp/cmd > cmd",
        cmd="[ $3 = true -o -e /tmp/mended ] && echo $3 >> /tmp/cmd",  # the first release of the clocks fails
    )
    assert result.err.count("in fixed-performance mode") == 1
    assert (tmp_path / "cmd").read_text().split() == ["true", "false"]


def test_a_hot_phone_is_waited_for_flagged_and_restored(on_device, tmp_path):
    result = on_device(
        f"{BENCH_ONNX} --cool-down 1 --fixed-performance --json a.json && adb shell cat /tmp/cmd > cmd",
        getprop='case $1 in *product.model) echo "Pixel 8";; *soc.model) echo Tensor;; *release) echo 15;; esac',
        dumpsys='case $1 in battery) echo "  temperature: 412";; *) echo "Thermal Status: 2";; esac',
        cmd="echo $3 >> /tmp/cmd",
    )
    assert result.status == 0, result.err
    [row] = json.loads((tmp_path / "a.json").read_text())["results"]
    assert (row["device"]["model"], row["device"]["soc"], row["device"]["android"]) == ("Pixel 8", "Tensor", "15")
    assert (row["throttled"], row["battery_c"]) == (True, 41.2)
    assert "is hot" in result.err
    assert "THROTTLED" in result.out
    assert (tmp_path / "cmd").read_text().split() == ["true", "false"]


TIMINGS = json.dumps(dict.fromkeys(exchange.FIELDS, 1) | {"samples_ms": [1.0] * 20})

RUNNERS = {
    "crashed with signal 11": "kill -SEGV $$",
    "XnnpackBackend is not registered": "echo XnnpackBackend is not registered; exit 1",
    "no complete timing": "echo Aborted",
    "outputs are incomplete": f"echo short > $3; echo '{TIMINGS}'",
    "is full": "cat /dev/zero > /dev/full",
    "hung": "exec sleep 99",
}


@pytest.mark.parametrize("cause", RUNNERS)
def test_a_failing_runner_gives_no_figures_and_is_cleaned_up(on_device, tmp_path, cause):
    script(tmp_path / "runner", RUNNERS[cause])
    result = on_device(f"{BENCH} --runner runner --timeout 2 --json a.json; s=$?; {LEFT_ON_DEVICE}; exit $s")
    assert_refused(result, cause)
    assert result.out == ""
    assert not (tmp_path / "a.json").exists()
    assert not any(word in (tmp_path / "left").read_text() for word in (".scratch", "sleep 99"))


def test_wrong_outputs_get_no_latency(on_device, bundled, tmp_path):
    classes = len(read_metadata(bundled[".pte"]).alphabet) + 1
    script(tmp_path / "runner", f"head -c {32 * 4 * (3 * 32 * 128 + 26 * classes)} /dev/zero > $3; echo '{TIMINGS}'")
    result = on_device(f"{BENCH} --runner runner --json a.json")
    assert result.status == 1
    assert "p50" not in result.out
    assert json.loads((tmp_path / "a.json").read_text())["results"] == []


PLUG_IN_AND_RUN = f"adb connect 127.0.0.1:6520 > /dev/null; adb wait-for-device; {BENCH_ONNX} > /dev/null"


@pytest.mark.parametrize(
    ("event", "status", "recovery"),
    [("kill -INT $!", 130, "true"), ("adb disconnect", 2, PLUG_IN_AND_RUN)],
    ids=["ctrl-c", "cable"],
)
def test_ctrl_c_and_a_pulled_cable_mid_run(on_device, tmp_path, event, status, recovery):
    script(tmp_path / "runner", "trap '' HUP; touch /tmp/started; exec sleep 99")  # adbd's hang-up may not stop it
    result = on_device(
        f"env --default-signal=INT {BENCH} --runner runner --fixed-performance & "
        f"until adb shell test -e /tmp/started; do sleep 0.2; done; {event} > /dev/null; wait $!; s=$?; {recovery}; "
        f"{LEFT_ON_DEVICE}; adb shell cat /tmp/cmd > cmd; exit $s",
        cmd="echo $3 >> /tmp/cmd",
    )
    assert (result.status, result.out) == (status, "")
    assert ("lost the connection" in result.err) == (status == 2)
    assert (tmp_path / "cmd").read_text().split() == ["true", "false"]
    assert "fixed-performance mode" not in result.err  # the device restored itself
    left = (tmp_path / "left").read_text()
    assert ("runner" in left, "adbd" in left, ".scratch" in left, "sleep 99" in left) == (True, True, False, False)


def test_a_released_pte_fails_before_anything_is_pushed(on_device, tmp_path):
    result = on_device(f"{BENCH} {RELEASED / 'digits.pte'} --json a.json")
    assert (result.status, "convert it again" in result.out, "Pushing" in result.err) == (1, True, False)
    assert json.loads((tmp_path / "a.json").read_text())["results"] == []


def test_no_device_two_devices_a_wrong_serial_and_32_bits(on_device):
    result = on_device(
        f"{BENCH_ONNX}; {BENCH} --serial other; adb connect localhost:6520 > /dev/null; {BENCH}; "
        f"ANDROID_SERIAL=localhost:6520 {BENCH_ONNX}; adb disconnect > /dev/null; {BENCH}",
        getprop="[ $1 = ro.product.cpu.abi ] && echo armeabi-v7a",
    )
    causes = [
        "32-bit",
        "no device has the serial",
        "more than one device",
        "localhost:6520 is a 32-bit",
        "no device is attached",
    ]
    errors = result.err.splitlines()
    assert (result.status, result.out, len(errors)) == (2, "", len(causes))
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))


@pytest.mark.parametrize(
    ("state", "cause"),
    [("unauthorized", "USB debugging prompt"), ("offline", "is offline"), ("no permissions (udev)", "udev")],
)
def test_a_device_that_is_not_ready_is_named(command, bundled, tmp_path, monkeypatch, state, cause):
    script(tmp_path / "platform-tools/adb", f"printf 'List of devices attached\\r\\nABC\\t{state}\\r\\n'")
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path))
    assert_refused(command("android_bench", bundled[".pte"]), "ABC", cause)


def test_missing_tools_and_other_formats_get_a_pointer(command, bundled, monkeypatch):
    for name in "PATH", "HOME", "ANDROID_HOME", "ANDROID_SDK_ROOT":
        monkeypatch.setenv(name, "nowhere")
    assert_refused(command("android_bench", bundled[".pte"]), "adb was not found")
    assert_refused(command("android_bench", bundled[".mlpackage"]), "not a .pte or a .onnx", "Xcode")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    with pytest.raises(InputError, match=r"apt-get install g\+\+-aarch64-linux-gnu"):
        find_compiler("aarch64")


@given(st.lists(st.integers(1, 1024), min_size=1, max_size=12), st.integers(1, 4095))
def test_the_fastest_allowed_cores_come_first(capacities, mask):
    listing = f"Cpus_allowed:\t{mask:x}\n" + "".join(
        f"core {core} {capacity} 1800000 \n" for core, capacity in enumerate(capacities)
    )
    cores = parse_cores(listing)
    assert set(cores) == {core for core in range(len(capacities)) if mask >> core & 1}
    assert [capacities[core] for core in cores] == sorted((capacities[core] for core in cores), reverse=True)
