"""Serves the page, the runtime and one model, and no other file."""

import re
import shutil
import socket
import subprocess
import tarfile
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path

from edge.errors import InputError
from edge.files import cached_folder
from edge.ui.terminal import say

RUNTIME = "onnxruntime-web@1.31.1"
RUNTIME_FILES = ("ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm")
PAGE_FILES = ("index.html", "page.css", "page.js", "text-reader.js")
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
}
# The browser itself then keeps the page from reaching any other host.
POLICY = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src blob: data:; frame-ancestors 'none'"


def _fetch_runtime(scratch: Path) -> Path:
    if not (npm := shutil.which("npm")):
        raise InputError(f"the page needs {RUNTIME}, which npm fetches once. Install Node.js, which has npm.")
    say(f"Fetching {RUNTIME}, once.")
    done = subprocess.run([npm, "pack", RUNTIME], cwd=scratch, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"npm could not fetch {RUNTIME}: {' '.join(done.stderr.split())[:300]}")
    with tarfile.open(next(scratch.glob("*.tgz"))) as package:
        wanted = [package.getmember(f"package/dist/{name}") for name in RUNTIME_FILES]
        package.extractall(scratch, wanted, filter="data")
    return scratch / "package/dist"


class _Handler(BaseHTTPRequestHandler):
    server: PageServer

    def do_GET(self) -> None:
        file = self.server.files.get(self.path.partition("?")[0])
        if not self.server.answers_to(self.headers.get("Host", "").rsplit(":", 1)[0].lower()):
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open {self.server.url}")
        elif file is None or not file.is_file():
            self.send_error(HTTPStatus.NOT_FOUND)
        else:
            content = file.read_bytes()
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", CONTENT_TYPES.get(file.suffix, "application/octet-stream"))
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Content-Security-Policy", POLICY)
            self.send_header("Cache-Control", "no-store")  # the next run may serve another model
            self.end_headers()
            self.wfile.write(content)


class PageServer(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, model: Path) -> None:
        page, runtime = Path(__file__).parent, cached_folder(RUNTIME, _fetch_runtime)
        self.files = {f"/{file.name}": file for file in (*map(page.joinpath, PAGE_FILES), *runtime.iterdir())}
        self.files |= {"/": page / "index.html", "/model.onnx": model}
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on {host}:{port} ({error}). Choose another --port or --host.") from error
        address, machine = ip_address(self.socket.getsockname()[0]), socket.gethostname().lower().removesuffix(".local")
        self.is_private = address.is_loopback
        self.url = f"http://{f'{machine}.local' if address.is_unspecified else host}:{self.server_port}/"
        self.names = {"localhost", host.lower(), machine, f"{machine}.local"}

    def answers_to(self, host: str) -> bool:
        """Not to a stranger's domain: a site that points its name at this machine could download the model."""
        return host in self.names or re.fullmatch(r"[\d.]+", host) is not None
