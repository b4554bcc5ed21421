"""Read crops of words or lines, or whole photographs. Prints path<TAB>text<TAB>confidence, a line for each.

examples:
  python -m edge.read crop.png more-crops/ --model artifacts/mobile-int8.pte --save-sr sharpened
  python -m edge.read receipt.jpg --detect --draw marked
"""

import argparse
from functools import partial
from pathlib import Path

from edge.errors import InputError
from edge.ui import cli, options


def main(args: argparse.Namespace) -> object:
    from edge import ctc
    from edge.data.images import images_in
    from edge.data.samples import Entry
    from edge.read.files import read_crop_files, read_photo_files
    from edge.read.output import picture_paths
    from edge.read.results import Readings, show_readings
    from edge.read.workers import reading_in_workers, worker_count
    from edge.runtimes import default_threads, open_model
    from edge.ui.terminal import track

    if args.draw and not args.detect:
        raise InputError("--draw shows the boxes that --detect finds. Give both.")
    if args.save_sr and args.detect:
        raise InputError("--save-sr is for crops. With --detect, --draw shows what was read.")
    names = [str(p) for given in args.images for p in (images_in(Path(given)) if Path(given).is_dir() else [given])]
    if not names:
        raise InputError(f"there are no images in {', '.join(args.images)}.")
    folder, option = (args.draw, "--draw") if args.detect else (args.save_sr, "--save-sr")
    pictures = picture_paths(names, folder, option) if folder else {}
    threads = args.threads or default_threads(args.model)
    runtime, result = open_model(args.model, threads, **options.model_source(args, None).options), Readings()
    if args.save_sr and not runtime.metadata.geometry.has_sr:
        raise InputError("this model is a recognizer alone, so it has no SR image. Leave --save-sr out.")
    ctc.check_allowed(args.allow, runtime.metadata.alphabet)
    entries = [Entry(name, Path(name)) for name in names]
    read_files = partial(read_photo_files if args.detect else read_crop_files, allow=args.allow, pictures=pictures)
    workers = 1 if args.threads or args.detect else worker_count(args.model, len(entries))
    if workers == 1:
        show_readings(read_files(runtime, track(entries, "Reading"), result.unreadable), result)
    else:
        with reading_in_workers(workers, args.model, read_files, entries, result.unreadable) as found:
            show_readings(track(found, "Reading", len(entries)), result)
    return result


if __name__ == "__main__":
    command = cli.parser("edge.read", __doc__)
    add = command.add_argument
    add("images", nargs="+", metavar="IMAGE", help="a crop of a word or a line, or a folder of them")
    add("--model", type=Path, help="a checkpoint or an artifact (default: the bundled model)")
    add("--allow", metavar="CHARS", help="read only these characters")
    add("--save-sr", type=Path, metavar="DIR", help="write the enlarged images here")
    add("--detect", action="store_true", help="find the text in whole photographs, and print each box's corners too")
    add("--draw", type=Path, metavar="DIR", help="write copies of those photographs here, with the boxes and texts")
    options.add_threads_option(command)
    options.add_model_options(command)
    cli.run(command, main)
