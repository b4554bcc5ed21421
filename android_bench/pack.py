"""Write the device runner as one portable file, which `android_bench --runner` takes on any machine, such as a Mac.

example:
  python -m android_bench.pack --output runner.zip
"""

import argparse
import platform
from pathlib import Path

from edge.outputs import RUNNER, Output
from edge.ui import cli

PROCESSORS = ("aarch64", "x86_64")


def main(args: argparse.Namespace) -> object:
    from android_bench.runners import write_portable
    from edge.ui.terminal import show

    processors = [name for name in PROCESSORS if name in (args.processor or ("aarch64", platform.machine()))]
    write_portable(args.output, processors)
    show(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.0f} MB, for {' and '.join(processors)})")
    return {"output": args.output, "processors": processors}


if __name__ == "__main__":
    command = cli.parser("android_bench.pack", __doc__)
    command.add_argument("--output", type=Path, default=Path("runner.zip"), metavar="FILE", help="default: %(default)s")
    command.add_argument(
        "--processor", nargs="+", choices=PROCESSORS, help="default: aarch64, which phones have, and this machine's"
    )
    cli.run(command, main, lambda args: [Output(args.output, RUNNER, "--output")])
