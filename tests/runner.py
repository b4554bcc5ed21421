"""Run an artifact on the device runner, on this machine or under an emulator."""

import os
import platform
import subprocess

from android_bench import exchange
from android_bench.build import launcher, runner_folder
from edge.data.samples import stack_images
from edge.runtimes import format_of


def on_arm(folder, cpu="cortex-a76"):
    """The options that put the runner under an emulator."""
    # It would show the host's /proc/cpuinfo, on which ONNX Runtime's processor detection crashes.
    (folder / "proc").mkdir()
    core = "CPU implementer: 0x41\nCPU architecture: 8\nCPU variant: 0x4\nCPU part: 0xd0b\nCPU revision: 1\n\n"
    (folder / "proc/cpuinfo").write_text("".join(f"processor: {index}\n{core}" for index in range(os.cpu_count())))
    return {"before": ["qemu-aarch64", "-L", folder, "-cpu", cpu], "processor": "aarch64"}


def run_on_runner(artifact, images, folder, *settings, threads=1, before=(), processor=None, release=None):
    """The bytes of all the outputs."""
    engine, processor, shape = format_of(artifact), processor or platform.machine(), (1, *images.shape[1:])
    images.tofile(folder / "images")
    words = launcher(str(runner_folder(engine, processor, release)), engine, processor)
    words += exchange.arguments(str(artifact), str(folder / "images"), str(folder / "outputs"), threads, 1, [], shape)
    done = subprocess.run([*before, *words, *settings], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert exchange.parse_timings(done.stdout, 1)["threads"] == threads
    return (folder / "outputs").read_bytes()


def replay_on_runner(artifact, reference, folder, **options):
    """The runner's outputs for a reference's samples, as a function for the gate."""
    [(samples, server)] = reference.batches()
    run_on_runner(artifact, stack_images(samples), folder, **options)
    return exchange.replay(stack_images(samples), folder / "outputs", server)
