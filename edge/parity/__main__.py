"""Check that artifacts compute what the server model computes, or record the server's outputs for that.

examples:
  python -m edge.parity --html artifacts/report.html
  python -m edge.parity --checkpoint model.pth --record server.npz     (on the GPU server)
  python -m edge.parity model.pte --reference server.npz               (anywhere)
"""

import argparse
from pathlib import Path

from edge.errors import InputError
from edge.ui import cli, options


def main(args: argparse.Namespace) -> object:
    from edge.outputs import FORMATS
    from edge.parity.check import ParityReport, check_file
    from edge.parity.finder import ReferenceFinder
    from edge.parity.views import show_report, tf32_remark, write_report_page
    from edge.runtimes import find_artifacts, format_of
    from edge.ui.terminal import say

    finder = ReferenceFinder(args.reference, options.model_source(args, args.checkpoint), args.data, args.samples)
    if others := [path for path in args.artifacts if format_of(path) == "torch" and path.is_file()]:
        raise InputError(f"{others[0]} is not a {', '.join(FORMATS)} artifact. A checkpoint goes after --checkpoint.")
    if args.record:
        if args.artifacts or args.reference or args.html:
            raise InputError("--record only stores the server's outputs. Check artifacts against it with --reference.")
        provenance = finder.record(args.record)
        print(f"{args.record}: fp32 outputs of pipeline {provenance.pipeline_hash[:12]}, from {provenance.device}")
        if provenance.tf32:
            print(tf32_remark(provenance))
        return argparse.Namespace(reference=provenance, unreadable=finder.unreadable)
    results = []
    for path in find_artifacts(args.artifacts):
        say(f"Checking {path}")
        results.append(check_file(path, finder.reference_for, args.min_accuracy))
    report = ParityReport(results, finder.unreadable)
    show_report(report)
    if args.html:
        write_report_page(report, args.html)
    return report


if __name__ == "__main__":
    command = cli.parser("edge.parity", __doc__)
    command.add_argument(
        "artifacts", nargs="*", type=Path, metavar="ARTIFACT", help="or a folder of them (default: artifacts)"
    )
    command.add_argument("--record", type=Path, metavar="FILE", help="store the server's outputs; check nothing")
    options.add_server_options(command)
    cli.run(command, main)
