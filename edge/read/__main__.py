"""Read word crops. Prints path<TAB>text<TAB>confidence, a line for each.

example:
  python -m edge.read crop.png more-crops/ --model artifacts/mobile-int8.pte --save-sr sharpened
"""

import argparse
import re
from dataclasses import dataclass, field
from pathlib import Path

from edge.errors import InputError
from edge.files import atomic
from edge.outputs import SIGNATURE, SR_IMAGE, Output, check_outputs
from edge.ui import cli

FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass
class Readings:
    results: list[dict[str, object]] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def output_line(path: str, text: str, confidence: float) -> str:
    """A row that a CSV reader splits rightly and that a spreadsheet does not run. The JSON has the exact strings."""
    from edge.ui.terminal import escape_controls

    if path.lstrip().startswith((*FORMULA_STARTS, '"')):
        path = f"./{path}"
    if text.lstrip().startswith(FORMULA_STARTS) and not re.fullmatch(r"[+-][0-9.,]*%?", text):
        text = f"'{text}"
    elif text.startswith('"'):
        text = '"' + text.replace('"', '""') + '"'
    return f"{escape_controls(path)}\t{escape_controls(text)}\t{confidence:.4f}"


def sr_paths(images: list[str], folder: Path) -> dict[str, Path]:
    """A PNG in `folder` for each image. Equal names get a number, and no input is written over."""
    taken = {str(Path(image).resolve()).lower() for image in images}
    paths, repeats = {}, dict.fromkeys((Path(image).stem for image in images), 1)
    for image in dict.fromkeys(images):
        stem = Path(image).stem
        path = folder / f"{stem}.png"
        while str(path.resolve()).lower() in taken:
            repeats[stem] += 1
            path = folder / f"{stem}-{repeats[stem]}.png"
        taken.add(str(path.resolve()).lower())
        paths[image] = path
    return paths


def main(args: argparse.Namespace) -> Readings:
    from PIL.PngImagePlugin import PngInfo

    from edge import ctc
    from edge.data.images import images_in, to_picture
    from edge.data.samples import Entry, in_batches, load_samples, stacked
    from edge.runtimes import default_threads, open_model
    from edge.ui.terminal import track

    names = [str(p) for given in args.images for p in (images_in(Path(given)) if Path(given).is_dir() else [given])]
    if not names:
        raise InputError(f"there are no images in {', '.join(args.images)}.")
    outputs = sr_paths(names, args.save_sr) if args.save_sr else {}
    check_outputs([Output(path, SR_IMAGE, "--save-sr") for path in outputs.values()], [])
    signature = PngInfo()
    signature.add_text("Software", SIGNATURE)
    runtime = open_model(args.model, args.threads or default_threads(args.model), **cli.checkpoint_options(args))
    result = Readings()
    entries = (Entry(name, Path(name)) for name in track(names, "Reading"))
    for batch in in_batches(load_samples(entries, result.unreadable)):
        sr, logits = runtime.run(stacked(batch))
        for index, (text, confidence) in enumerate(ctc.decode(logits, runtime.metadata.alphabet)):
            name = batch[index].name
            if outputs:
                with atomic(outputs[name]) as draft:
                    to_picture(sr[index]).save(draft, pnginfo=signature)
            print(output_line(name, text, confidence))
            result.results.append({"path": name, "text": text, "confidence": confidence})
    return result


if __name__ == "__main__":
    command = cli.parser("edge.read", __doc__)
    command.add_argument("images", nargs="+", metavar="IMAGE", help="a crop of one word, or a folder of them")
    command.add_argument("--model", type=Path, help="a checkpoint or an artifact (default: the bundled model)")
    command.add_argument("--save-sr", type=Path, metavar="DIR", help="write the enlarged images here")
    command.add_argument("--threads", type=cli.positive_int, help="default: what suits the runtime")
    cli.add_checkpoint_options(command)
    cli.run(command, main)
