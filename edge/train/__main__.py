"""Fine-tune a checkpoint (the bundled one by default), or train a preset from scratch.

Writes the best checkpoint to --output, and beside it the last one and a page of curves. The same command resumes.

example:
  python -m edge.train --data my-crops/ --alphabet "0123456789.,$" --output runs/prices.pth
"""

import argparse

from edge.train.config import TrainingConfig
from edge.train.run_files import RunFiles
from edge.ui import cli


def main(args: argparse.Namespace) -> object:
    from edge.train.loop import train

    run = train(TrainingConfig.from_arguments(args))
    if run.history:  # under torchrun, only the first process validates
        print(f"{run.summary()}\nThe best checkpoint is {args.output}")
    return run


if __name__ == "__main__":
    command = cli.parser("edge.train", __doc__)
    TrainingConfig.add_options(command)
    cli.run(command, main, lambda args: RunFiles(args.output).outputs())
