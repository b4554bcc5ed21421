"""Serve a page that reads text in the browser, and gives the latency there. Photographs stay in the browser.

examples:
  python -m apps.web
  python -m apps.web artifacts/mobile-int8.onnx --host 0.0.0.0   # for a phone on this network
"""

import argparse
from pathlib import Path

from edge.errors import InputError
from edge.ui import cli, options


def main(args: argparse.Namespace) -> None:
    from apps.web.server import PageServer
    from edge.runtimes import find_artifacts, format_of, read_metadata
    from edge.ui.terminal import say

    model, *others = find_artifacts([args.artifact] if args.artifact else [], [".onnx"])
    if others:
        raise InputError(f"there are several .onnx files, such as {model} and {others[0]}. Name one.")
    if format_of(model) != "onnx":
        raise InputError(f"a browser runs a .onnx, not {model}. Make one with `python -m converters.onnx`.")
    read_metadata(model)  # refuses a damaged or foreign file
    with PageServer(args.host, args.port, model) as server:
        if not server.is_private:
            say("Anyone on this network can open the page, and download the model.")
        print(f"Open {server.url} in a browser. Ctrl-C stops serving {model}.", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    command = cli.parser("apps.web", __doc__)
    add = command.add_argument
    add("artifact", nargs="?", type=Path, metavar="ARTIFACT", help="default: the .onnx in artifacts/")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s, for this machine alone)")
    add("--port", type=options.natural_int, default=8000, help="default: %(default)s; 0 takes any free one")
    cli.run(command, main)
