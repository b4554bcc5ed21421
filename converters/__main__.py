"""Convert a checkpoint to ExecuTorch, Core ML and ONNX, check each against the server model and write a report.

example:
  python -m converters tsrn.pth --recognizer crnn.pth
"""

import argparse
from pathlib import Path

from converters.command import PRECISIONS, add_output_options, job_from, parser
from edge import cli


def main(args: argparse.Namespace) -> object:
    from converters.conversion import convert
    from converters.targets import target_named
    from edge.report import Report

    job, folder = job_from(args), args.output or Path("artifacts")
    conversions = []
    for name, (precision, *_) in PRECISIONS.items():
        target = target_named(name)
        conversions.append(convert(job, target, precision, job.default_output(target, precision, folder), args.verify))
        print(conversions[-1].summary(), flush=True)
    if args.verify:
        report = Report([conversion.parity for conversion in conversions if conversion.parity])
        report.show()
        report.write_html(folder / "report.html")
        print(f"Wrote {folder / 'report.html'}")
    return argparse.Namespace(artifacts=conversions, passed=True, unreadable=job.unreadable)


if __name__ == "__main__":
    command = parser("converters", __doc__)
    add_output_options(command, "the folder to write to (default: artifacts)")
    cli.run(command, main)
