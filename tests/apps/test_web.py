"""The JavaScript reader and its page, in headless Chromium."""

import shutil
import socket
import threading
from base64 import b64encode
from contextlib import ExitStack
from http.client import HTTPConnection

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import edge
from apps.web.server import RUNTIME, PageServer
from edge.data.embedded import embedded_samples
from tests.apps.crops import random_cases
from tests.helpers import ROOT, assert_refused, word_image

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=60_000)

READ_CASES = """async (cases) => {
  const { TextReader, onnxModel } = await import("./text-reader.js");
  const ort = await import("./ort.wasm.bundle.min.mjs");
  const reader = new TextReader(await onnxModel(ort, await (await fetch("model.onnx")).arrayBuffer()));
  const bytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const encoded = (floats) => btoa(Array.from(new Uint8Array(floats.buffer), (b) => String.fromCharCode(b)).join(""));
  const results = [];
  for (const { width, height, pixels, logits } of cases) {
    const rgb = bytes(pixels);
    const data = new Uint8ClampedArray(4 * width * height).map((_, i) => (i % 4 < 3 ? rgb[i - (i >> 2)] : 255));
    const crop = new ImageData(data, width, height);
    if (!logits) results.push(await reader.read(crop));
    else {
      const reading = reader.decode(logits.map((text) => new Float32Array(bytes(text).buffer)));
      results.push({ windows: reader.windows(crop).map(encoded), ...reading });
    }
  }
  return results;
}"""


@pytest.fixture
def serve(needs):
    needs("npm")
    with ExitStack() as stack:

        def start(model):
            server = stack.enter_context(PageServer("127.0.0.1", 0, model))
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def open_page(needs, serve):
    """No page may raise an error, or ask for anything but its own server's files."""
    needs("chromium")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)

        def start(model, **device):
            url, page = serve(model).url, browser.new_page(**device)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda sent: sent.url.startswith((url, "blob:", "data:")) or faults.append(sent.url))
            page.goto(url)
            expect(page.locator("#result:visible, #message.error")).to_be_visible()
            return page

        yield start
    assert not faults


def test_the_javascript_reader_gives_the_vectors_to_the_bit(open_page, artifact_and_vectors):
    artifact, vectors = artifact_and_vectors
    cases = vectors["cases"] + random_cases(artifact)
    for case, found in zip(cases, open_page(artifact).evaluate(READ_CASES, cases), strict=True):
        assert found["windows"] == case["windows"], case["name"]
        assert (found["text"], found["confidence"]) == (case["text"], pytest.approx(case["confidence"], 1e-9))


def test_the_browser_reads_what_the_reader_does_where_the_server_is_sure(open_page, bundled):
    words = [Image.fromarray(sample.image.transpose(1, 2, 0)) for sample in embedded_samples("verification")]
    crops = [word_image(f"{7**power} Harbour Road 19.99") for power in range(5, 25)]
    crops += [word.resize((64 + 3 * index, 16 + index)) for index, word in enumerate(words)]
    sure = [crop for crop, reading in zip(crops, edge.Reader().read(crops), strict=True) if reading.confidence > 0.7]
    cases = [{"width": c.width, "height": c.height, "pixels": b64encode(c.tobytes()).decode()} for c in sure[:100]]
    found = open_page(bundled[".onnx"]).evaluate(READ_CASES, cases)
    wanted = edge.Reader(bundled[".onnx"]).read(sure[:100])
    assert sum(ours["text"] == theirs.text for ours, theirs in zip(found, wanted, strict=True)) >= 98


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
def test_a_box_dragged_on_a_turned_photograph_is_read(open_page, bundled, tmp_path, device):
    photo, word = Image.new("RGB", (2400, 1800), "white"), word_image("Coffee").resize((800, 240))
    photo.paste(word, (1200, 900))
    (exif := Image.Exif())[0x0112] = 6  # as a phone that is held upright saves it
    photo.rotate(90, expand=True).save(tmp_path / "photo.jpg", exif=exif)
    page = open_page(bundled[".onnx"], **device)
    expect(page.locator("#text")).to_have_text("Harbour")
    page.set_input_files("#file", tmp_path / "photo.jpg")
    expect(page.locator("#message")).to_contain_text("Drag a box")
    shown = page.locator("#photo").bounding_box()
    start, end = np.array([(2000, 1140), (1200, 900)]) * shown["width"] / photo.width + (shown["x"], shown["y"])
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()
    expect(page.locator("#text")).to_have_text("Coffee")
    assert float(page.inner_text("#latency").removesuffix(" ms")) > 0
    assert page.evaluate("[sr.width, sr.height, document.documentElement.scrollWidth <= innerWidth]") == [128, 32, True]


def test_a_wrong_file_is_named_as_text_and_the_page_goes_on(open_page, bundled):
    page, name = open_page(bundled[".onnx"]), "<img src=x>.png"
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": b"not a picture"})
    expect(page.locator("#message")).to_contain_text(f"cannot open {name}")
    page.click("#whole")
    expect(page.locator("#result")).to_be_visible()


@pytest.mark.parametrize(("content", "cause"), [(None, "the server has none"), (b"not a model", "could not be loaded")])
def test_a_page_without_a_model_says_so(open_page, tmp_path, content, cause):
    if content:
        (tmp_path / "model.onnx").write_bytes(content)
    expect(open_page(tmp_path / "model.onnx").locator("#message")).to_contain_text(cause)


def test_the_server_gives_only_its_own_files_and_only_under_its_own_names(serve, bundled):
    port = serve(bundled[".onnx"]).server_port

    def status(path, host):
        (connection := HTTPConnection("127.0.0.1", port)).request("GET", path, headers={"Host": f"{host}:{port}"})
        return connection.getresponse().status

    assert [status("/page.js", host) for host in ("localhost", "127.0.0.1", "site.example")] == [200, 200, 403]
    assert [status(path, "localhost") for path in ("/server.py", "/../vectors.py")] == [404, 404]


def test_the_command_names_a_missing_model_another_format_and_a_busy_port(command, needs, bundled):
    needs("npm")
    assert_refused(command("apps.web"), "no .onnx", "python -m converters")
    assert_refused(command("apps.web", bundled[".pte"]), "converters.onnx")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(command("apps.web", bundled[".onnx"], "--port", taken.getsockname()[1]), "127.0.0.1", "--port")


def test_the_manual_names_the_runtime_that_is_tested():
    assert f"npm install {RUNTIME}" in (ROOT / "docs/apps.md").read_text()
