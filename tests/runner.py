"""Run a .pte on the device runner, on this machine or under an emulator."""

import platform
import subprocess

from android_bench import exchange
from android_bench.build import launcher, runner_folder
from edge.data.samples import stack_images


def run_on_runner(pte, images, folder, *settings, threads=1, before=(), processor=None):
    """The bytes of all the outputs."""
    processor = processor or platform.machine()
    images.tofile(folder / "images")
    words = launcher(str(runner_folder(processor)), processor)
    words += exchange.arguments(str(pte), str(folder / "images"), str(folder / "outputs"), threads, 1, [])
    done = subprocess.run([*before, *words, *settings], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert exchange.parse_timings(done.stdout, 1)["threads"] == threads
    return (folder / "outputs").read_bytes()


def replay_on_runner(pte, reference, folder, **options):
    """The runner's outputs for a reference's samples, as a function for the gate."""
    [(samples, server)] = reference.batches()
    run_on_runner(pte, stack_images(samples), folder, **options)
    return exchange.replay(stack_images(samples), folder / "outputs", server)
