"""Check that artifacts compute what the server model computes, or record the server's outputs for that.

examples:
  python -m edge.parity --html artifacts/report.html
  python -m edge.parity --checkpoint model.pth --record server.npz     (on the GPU server)
  python -m edge.parity model.pte --reference server.npz               (anywhere)
"""

import argparse
from pathlib import Path

from edge.errors import InputError
from edge.ui import cli


def main(args: argparse.Namespace) -> object:
    from edge.parity.check import Report, check_file, describe_tf32
    from edge.parity.finder import Server, source_of
    from edge.runtimes import FORMATS, find_artifacts, format_of
    from edge.ui.terminal import say

    server = Server(args.reference, source_of(args.checkpoint, cli.checkpoint_options(args)), args.data, args.samples)
    if others := [path for path in args.artifacts if format_of(path) == "torch" and path.is_file()]:
        raise InputError(f"{others[0]} is not a {', '.join(FORMATS)} artifact. A checkpoint goes after --checkpoint.")
    if args.record:
        if args.artifacts or args.reference or args.html:
            raise InputError("--record only stores the server's outputs. Check artifacts against it with --reference.")
        origin = server.record(args.record)
        print(f"{args.record}: fp32 outputs of pipeline {origin.pipeline_hash[:12]}, from {origin.device}")
        if origin.tf32:
            print(describe_tf32(origin))
        return argparse.Namespace(reference=origin, unreadable=server.unreadable)
    checked = []
    for path in find_artifacts(args.artifacts):
        say(f"Checking {path}")
        checked.append(check_file(path, server.reference_for, args.min_accuracy))
    report = Report(checked, server.unreadable)
    report.show()
    if args.html:
        report.write_html(args.html)
    return report


if __name__ == "__main__":
    command = cli.parser("edge.parity", __doc__)
    command.add_argument(
        "artifacts", nargs="*", type=Path, metavar="ARTIFACT", help="or a folder of them (default: artifacts)"
    )
    command.add_argument("--record", type=Path, metavar="FILE", help="store the server's outputs; check nothing")
    cli.add_server_options(command)
    cli.run(command, main)
