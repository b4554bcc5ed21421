import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edge
from edge import metrics
from edge.contract import LR_SIZE
from edge.data.datasets import open_data
from edge.data.images import open_image, resize_pixels
from edge.data.samples import in_batches, load_samples, sample_evenly
from edge.errors import InputError
from tests.helpers import WORDS, assert_refused, encoded, python, word_image, write_lmdb


def rotated_by_exif(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def transparent(ink):
    image = Image.new("RGBA", word_image("Coffee").size, ink)
    image.putalpha(word_image("Coffee", 255, 0, "L"))
    return encoded(image)


FORMS = {
    "EXIF": rotated_by_exif,
    "dark on transparent": lambda image: transparent("black"),
    "opaque alpha": lambda image: encoded(image.convert("RGBA")),
    "16-bit": lambda image: encoded(Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257)),
    "float TIFF": lambda image: encoded(
        Image.fromarray(np.asarray(image.convert("L")).astype(np.float32) / 255), "TIFF"
    ),
    "CMYK": lambda image: encoded(image.convert("CMYK"), "JPEG", quality=100),
    "palette": lambda image: encoded(image.quantize(256), "GIF"),
    "grey": lambda image: encoded(image.convert("L"), "BMP"),
    "huge": lambda image: encoded(image.resize((image.width * 20, image.height * 20), Image.Resampling.NEAREST)),
    "array": np.asarray,
    "float array": lambda image: np.asarray(image) / 255,
    "Pillow": lambda image: image,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_image_gives_the_same_pixels(form):
    image = word_image("Coffee")
    difference = resize_pixels(open_image(FORMS[form](image)), LR_SIZE).astype(int) - resize_pixels(image, LR_SIZE)
    assert np.abs(difference).mean() < (3 if form == "huge" else 0.5)


def test_light_text_on_transparent_and_odd_sizes_read():
    readings = edge.Reader().read([transparent("white"), Image.new("L", (1, 1)), Image.new("RGB", (32, 256))])
    assert readings[0].text == "Coffee"
    assert len(readings) == 3
    assert edge.Reader().read([]) == []


def test_too_many_pixels_are_refused_before_decoding():
    with pytest.raises(InputError, match="80,000,000 pixels"):
        open_image(encoded(Image.new("1", (9000, 9000)))[:200])


def test_read_prints_a_line_each_and_reports_what_it_cannot_read(command, crops, tmp_path):
    (crops / "1.png").rename(crops / "1 misnamed.jpg")
    (crops / "broken.png").write_bytes((crops / "0.png").read_bytes()[:90])
    (crops / "._0.png").write_text("macOS")
    (crops / ".DS_Store").write_text("macOS")
    result = command("edge.read", crops, "--save-sr", "sr")
    rows = [line.split("\t") for line in result.out.splitlines()]
    assert [text for _, text, _ in rows] == WORDS
    assert all(0 < float(confidence) <= 1 for _, _, confidence in rows)
    assert_refused(result, "broken.png")
    assert [Image.open(path).size for path in (tmp_path / "sr").iterdir()] == [(128, 32)] * 6


def test_save_sr_never_writes_over_an_input_or_a_namesake(command, crops):
    before = (crops / "0.png").read_bytes()
    word_image("other").save(crops / "0.jpg")
    assert command("edge.read", crops / "0.png", crops / "0.jpg", "--save-sr", crops).status == 0
    assert (crops / "0.png").read_bytes() == before
    assert sorted(path.name for path in crops.glob("0-*")) == ["0-2.png", "0-3.png"]


def test_reading_with_onnx_imports_no_torch(bundled, crops):
    script = "import sys, edge; print(edge.Reader(sys.argv[1]).read([sys.argv[2]])[0].text, 'torch' in sys.modules)"
    assert python("-c", script, bundled[".onnx"], crops / "0.png").stdout == "Coffee False\n"


def test_pairs_come_from_two_folders(command, crops, tmp_path):
    for name, size in ("LR", (64, 16)), ("HR", (128, 32)):
        (crops / name).mkdir()
        for path in crops.glob("*.png"):
            Image.open(path).resize(size).save(crops / name / path.name)
    assert command("edge.evaluate", "--data", crops, "--json", "r.json").status == 0
    average = json.loads((tmp_path / "r.json").read_text())["average"]
    assert (average["samples"], average["accuracy"]) == (6, 1)
    assert average["psnr"] > 18
    (crops / "HR/3.png").unlink()
    assert_refused(command("edge.evaluate", "--data", crops), "3.png", "no twin")


def test_data_sets_stream(tmp_path):
    def peak(count):
        splits = open_data(write_lmdb(tmp_path / str(count), count))
        tracemalloc.start()
        assert sum(map(len, in_batches(load_samples(sample_evenly(splits, None), [])))) == count
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(2000)[0] < 1.3 * peak(200)[0]


def test_a_truncated_lmdb_is_refused(command, tmp_path):
    with (write_lmdb(tmp_path / "set", 50) / "data.mdb").open("r+b") as file:
        file.truncate(20_000)
    assert_refused(command("edge.evaluate", "--data", "set"), "truncated")


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.integers(1, 100))
def test_spread_takes_distinct_entries_up_to_the_limit(sizes, limit):
    splits = {str(split): [(split, index) for index in range(size)] for split, size in enumerate(sizes)}
    chosen = list(sample_evenly(splits, limit))
    assert chosen == sorted(set(chosen))
    assert len(chosen) == min(limit, sum(sizes))


def test_the_protocol_ignores_case_and_punctuation_but_not_other_scripts():
    assert metrics.is_correct("dont", "Don't!", "abc")
    assert metrics.is_correct("", "?", "abc")
    assert not metrics.is_correct("中", "文", "中文")
    assert not metrics.is_exact("25", "2.5")


def test_bicubic_reproduces_the_papers_table_4(command, shared, tiny_checkpoint, tmp_path):
    result = command(
        "edge.evaluate", tiny_checkpoint, "--sr", "bicubic", "--data", shared / "data/textzoom/test", "--json", "r.json"
    )
    assert result.status == 0
    report = json.loads((tmp_path / "r.json").read_text())
    table = {
        "easy": (1619, 22.35, 0.7884),
        "medium": (1411, 18.98, 0.6254),
        "hard": (1343, 19.39, 0.6592),
        "average": (4373, 20.35, 0.6961),
    }
    for name, (samples, psnr, ssim) in table.items():
        row = report["splits"].get(name, report["average"])
        assert (row["samples"], row["psnr"], row["ssim"]) == (
            samples,
            pytest.approx(psnr, abs=0.05),
            pytest.approx(ssim, abs=0.005),
        )
