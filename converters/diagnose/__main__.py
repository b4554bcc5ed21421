"""Find the step (fusion, a rewrite, quantization or the runtime) and the layers that bring a conversion's error in.

example:
  python -m converters.diagnose model.pth --artifact artifacts/model-int8.onnx
"""

import argparse
from pathlib import Path

from converters.command import PRECISIONS, job_from, parser
from edge.errors import InputError
from edge.ui import cli, options


def main(args: argparse.Namespace) -> object:
    from converters.diagnose.diagnosis import diagnose
    from converters.targets import target_named
    from edge.outputs import FORMATS
    from edge.runtimes import format_of, read_metadata

    name, precision = args.target, args.precision or PRECISIONS[args.target][0]
    if args.artifact:
        if format_of(args.artifact) == "torch":
            raise InputError(f"--artifact takes a {', '.join(FORMATS)} file, not {args.artifact}.")
        name, precision = format_of(args.artifact), read_metadata(args.artifact).precision
    if precision not in PRECISIONS[name]:
        raise InputError(f"{name} has no {precision}. Choose {' or '.join(PRECISIONS[name])}.")
    result = diagnose(job_from(args), target_named(name), precision, args.artifact, args.samples)
    result.show()
    return result


if __name__ == "__main__":
    command = parser("converters.diagnose", __doc__)
    command.add_argument("--artifact", type=Path, help="examine this file; its format and precision are used")
    command.add_argument("--target", choices=PRECISIONS, default="executorch", help="default: %(default)s")
    command.add_argument("--precision", choices=("int8", "fp16", "fp32"), help="default: the target's")
    command.add_argument("--samples", type=options.positive_int, metavar="N", help="judge on at most this many")
    cli.run(command, main)
