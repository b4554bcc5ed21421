"""Read word crops. Prints path<TAB>text<TAB>confidence, a line for each.

example:
  python -m edge.read crop.png more-crops/ --model artifacts/mobile-int8.pte --save-sr sharpened
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

from edge.errors import InputError
from edge.ui import cli, options


@dataclass
class Readings:
    results: list[dict[str, object]] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def main(args: argparse.Namespace) -> Readings:
    from edge.data.images import images_in
    from edge.data.samples import Entry, load_samples
    from edge.read.crops import read_crops
    from edge.read.output import output_line, save_sr, sr_paths
    from edge.runtimes import default_threads, open_model
    from edge.ui.terminal import track

    names = [str(p) for given in args.images for p in (images_in(Path(given)) if Path(given).is_dir() else [given])]
    if not names:
        raise InputError(f"there are no images in {', '.join(args.images)}.")
    outputs = sr_paths(names, args.save_sr) if args.save_sr else {}
    threads = args.threads or default_threads(args.model)
    runtime, result = open_model(args.model, threads, **options.model_source(args, None).options), Readings()
    entries = (Entry(name, Path(name)) for name in track(names, "Reading"))
    for sample, (text, confidence), sr in read_crops(runtime, load_samples(entries, result.unreadable)):
        if outputs:
            save_sr(sr, outputs[sample.name])
        print(output_line(sample.name, text, confidence))
        result.results.append({"path": sample.name, "text": text, "confidence": confidence})
    return result


if __name__ == "__main__":
    command = cli.parser("edge.read", __doc__)
    command.add_argument("images", nargs="+", metavar="IMAGE", help="a crop of one word, or a folder of them")
    command.add_argument("--model", type=Path, help="a checkpoint or an artifact (default: the bundled model)")
    command.add_argument("--save-sr", type=Path, metavar="DIR", help="write the enlarged images here")
    options.add_threads_option(command)
    options.add_checkpoint_options(command)
    cli.run(command, main)
