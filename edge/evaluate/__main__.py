"""Word accuracy, PSNR and SSIM of a checkpoint or an artifact, by the papers' protocol.

example:
  python -m edge.evaluate artifacts/mobile-int8.pte --data textzoom/test
"""

import argparse
from pathlib import Path

from edge.ui import cli, options


def main(args: argparse.Namespace) -> object:
    from edge.data.datasets import open_data
    from edge.evaluate.evaluation import evaluate
    from edge.runtimes import default_threads, open_model
    from edge.ui.terminal import show

    splits = open_data(args.data)
    settings = options.model_source(args, None).options | ({"sr": args.sr} if args.sr != "model" else {})
    result = evaluate(open_model(args.model, args.threads or default_threads(args.model), **settings), splits)
    show(result.table())
    return result


if __name__ == "__main__":
    command = cli.parser("edge.evaluate", __doc__)
    command.add_argument("model", nargs="?", type=Path, metavar="MODEL", help="default: the bundled model")
    command.add_argument("--data", required=True, type=Path, help="an LMDB, a folder of LMDBs or of images")
    command.add_argument(
        "--sr", choices=("model", "bicubic"), default="model", help="bicubic gives a checkpoint's baseline row"
    )
    options.add_threads_option(command)
    options.add_model_options(command)
    cli.run(command, main)
