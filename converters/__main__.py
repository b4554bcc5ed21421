"""Convert a checkpoint to ExecuTorch, Core ML and ONNX, check each against the server model and write a report.

examples:
  python -m converters tsrn.pth --recognizer crnn.pth --data my-crops/
  python -m converters net.pth --module my_net.py:Net --alphabet 0123456789 --input-size 160x32 --data my-crops/
"""

import argparse
from pathlib import Path

from converters.command import PRECISIONS, add_output_options, artifact_path, job_from, parser
from edge import outputs
from edge.ui import cli


def formats_of(args: argparse.Namespace) -> dict[str, tuple[str, Path]]:
    return {
        name: (precision, artifact_path(args, name, precision, args.output))
        for name, (precision, *_) in PRECISIONS.items()
    }


def outputs_of(args: argparse.Namespace) -> list[outputs.Output]:
    artifacts = [output for _, path in formats_of(args).values() for output in outputs.artifact_outputs(path)]
    return [outputs.Output(args.output / "report.html", outputs.PAGE, "--output"), *artifacts]


def main(args: argparse.Namespace) -> object:
    from converters.formats import convert_formats
    from edge.runtimes import missing_coreml
    from edge.ui.terminal import say

    job, formats = job_from(args), formats_of(args)
    if reason := missing_coreml():
        say(f"Core ML is left out: {reason}")
        del formats["coreml"]
    result = convert_formats(job, formats, args.verify)
    result.show()
    result.write_html(page := args.output / "report.html")
    print(f"Wrote {page}")
    return result


if __name__ == "__main__":
    command = parser("converters", __doc__)
    add_output_options(command, "the folder to write to (default: %(default)s)")
    command.set_defaults(output=outputs.DEFAULT_FOLDER)
    cli.run(command, main, outputs_of)
