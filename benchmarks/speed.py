"""Our artifacts beside the stock recipes and PP-OCR, in one run; the paper's Tables 2 and 6; or one file's profile.

examples:
  python -m benchmarks.speed --data textzoom/test
  python -m benchmarks.speed --profile artifacts/mobile-int8.pte
"""

import argparse
import tempfile
from pathlib import Path

from edge.ui import cli, options

PARTS = ("paper", "bundled", "tables")


def main(args: argparse.Namespace) -> object:
    if args.profile:
        from benchmarks.profile import profile

        return {"operators": profile(args.profile, args.threads[0])}
    from benchmarks.comparison import compare, paper_tables
    from edge.data.datasets import open_data
    from edge.data.samples import sample_evenly

    entries = list(sample_evenly(open_data(args.data), None)) if args.data else []
    results: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as name:
        for part in args.parts:
            folder = Path(name, part)
            folder.mkdir()
            if part == "tables":
                results[part] = paper_tables(folder, args.threads, args.turns)
            else:
                results[part] = compare(part, folder, args.threads, args.turns, entries if part == "bundled" else [])
    return results


if __name__ == "__main__":
    command = cli.parser("benchmarks.speed", __doc__)
    add = command.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--data", type=Path, help="labelled images, for the trained models' accuracy")
    add("--threads", type=options.positive_int, nargs="+", default=[1, 2], help="default: 1 2")
    add(
        "--turns",
        type=options.positive_int,
        default=20,
        help="of eight timed runs, for each contender (default: %(default)s)",
    )
    add("--profile", type=Path, metavar="ARTIFACT", help="only show this .pte's or .onnx's time by operator")
    cli.run(command, main)
