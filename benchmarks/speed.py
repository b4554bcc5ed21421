"""Our artifacts beside OpenVINO, the stock recipes and PP-OCR, in one run; the paper's tables; or one file's profile.

examples:
  python -m benchmarks.speed --data textzoom/test
  python -m benchmarks.speed --module my_net.py:Net --checkpoint net.pth --alphabet 0123456789 --input-size 96x32
  python -m benchmarks.speed --profile artifacts/mobile-int8.pte
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from edge.ui import cli, options

PARTS = ("paper", "bundled", "lines", "tables")
PEERS = ("executorch", "onnx", "openvino")


def main(args: argparse.Namespace) -> object:
    if args.profile:
        from benchmarks.profile import profile

        return {"operators": profile(args.profile, args.threads[0])}
    import torch

    import edge
    from benchmarks.comparison import Entrants, Settings, compare, lines, paper_tables
    from benchmarks.contenders import pp_ocr
    from edge.data.datasets import open_data
    from edge.data.samples import sample_evenly

    entries = list(sample_evenly(open_data(args.data), None)) if args.data else []
    settings = Settings(args.peers, args.threads, args.turns)
    with tempfile.TemporaryDirectory() as scratch:
        if args.module or args.checkpoint:
            source = options.model_source(args, args.checkpoint)
            return {"yours": compare(source.name, Entrants.of_user(source, Path(scratch)), [], settings, entries)}
        parts: dict[str, Callable[[Path], object]] = {
            "paper": lambda at: compare("The paper's size", Entrants.of(edge.create("paper"), at), [], settings, []),
            "bundled": lambda at: compare("Bundled", Entrants.of(edge.load(), at), [pp_ocr()], settings, entries),
            "lines": lambda at: lines(Entrants.of(edge.load(), at), settings),
            "tables": lambda at: paper_tables(at, settings),
        }
        torch.manual_seed(0)
        return {part: parts[part](Path(scratch, part)) for part in args.parts}


if __name__ == "__main__":
    command = cli.parser("benchmarks.speed", __doc__)
    add = command.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    add("--checkpoint", type=Path, metavar="CKPT", help="time this model, or --module, in place of the parts")
    add("--data", type=Path, help="labelled images, for the trained models' accuracy")
    add("--threads", type=options.positive_int, nargs="+", default=[1, 2], help="default: 1 2")
    add(
        "--turns",
        type=options.positive_int,
        default=20,
        help="of eight timed runs, for each contender (default: %(default)s)",
    )
    add("--profile", type=Path, metavar="ARTIFACT", help="only show this .pte's or .onnx's time by operator")
    options.add_model_options(command)
    cli.run(command, main)
