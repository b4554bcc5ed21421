import csv
import io
import json
import tracemalloc

import lmdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edge
from edge import metrics
from edge.contract import LR_SIZE
from edge.data.datasets import decode, in_batches, open_data, spread
from edge.data.images import fit, open_image
from edge.data.labels import is_label_file, read_labels
from edge.errors import InputError
from tests.helpers import WORDS, assert_refused, python, word_image


def encoded(image, form="PNG", **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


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
    difference = fit(open_image(FORMS[form](image)), LR_SIZE).astype(int) - fit(image, LR_SIZE)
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


TEXTS = ["NA", "007", '"', "a,b", 'say "hi"', "1,000", "é中"]
LABEL_FILES = {
    "tab": lambda rows: "".join(f"{name}\t{text}\n" for name, text in rows),
    "typed commas": lambda rows: "".join(f"{name},{text}\n" for name, text in rows),
    "ICDAR": lambda rows: "".join('{}, "{}"\r\n'.format(name, text.replace('"', '\\"')) for name, text in rows),
    "Excel": lambda rows: "\ufeff" + sheet([("File", "Label"), *rows, ("", "")]),
    "old Mac": lambda rows: sheet([("file", "label"), *rows], lineterminator="\r"),
    "Excel tabs": lambda rows: sheet(rows, "excel-tab"),
    "semicolons": lambda rows: sheet(rows, delimiter=";"),
    "all quoted": lambda rows: sheet(rows, quoting=csv.QUOTE_ALL),
    "padded": lambda rows: sheet([(*row, "", "") for row in rows]),
    "table": lambda rows: sheet(
        [("", "text", "image", "note"), *((i, text, name, "x") for i, (name, text) in enumerate(rows))]
    ),
}


def sheet(rows, *dialect, **options):
    csv.writer(buffer := io.StringIO(), *dialect, **options).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("form", LABEL_FILES)
def test_labels_stay_as_typed_in_every_form(tmp_path, form):
    rows = [(f"word {number}.png", text) for number, text in enumerate(TEXTS)]
    (tmp_path / "gt.txt").write_bytes(LABEL_FILES[form](rows).encode())
    assert is_label_file(tmp_path / "gt.txt")
    assert read_labels(tmp_path / "gt.txt") == dict(rows)


@given(
    st.lists(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1), min_size=1, max_size=5),
    st.sampled_from(["excel", "excel-tab"]),
)
def test_any_label_survives_a_spreadsheet(tmp_path_factory, texts, dialect):
    rows = {f"{number}.jpg": text for number, text in enumerate(texts)}
    (path := tmp_path_factory.mktemp("labels") / "gt.csv").write_bytes(sheet(rows.items(), dialect).encode())
    assert read_labels(path) == rows


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0.png\tcafé\n".encode("utf-16"), "not UTF-8"),
        ("0.png\tcafé\n".encode("cp1252"), "not UTF-8"),
        (b"0.png\ta\n0.png\tb\n", "already has the label"),
        (b"0.png\ta\nnonsense\n", "line 2"),
        (b"0.png\ta\t0.9\n", "more than two columns"),
    ],
)
def test_a_bad_label_file_gets_its_cause(command, crops, content, cause):
    (crops / "labels.tsv").write_bytes(content)
    assert_refused(command("edge.evaluate", "--data", crops), "labels.tsv", cause)


def test_paddle_lists_find_their_images_and_stray_text_files_are_ignored(crops):
    (crops / "labels.tsv").write_text("train_data\\rec\\0.PNG\tCoffee\n")
    (crops / "notes.txt").write_bytes("Crops de café, like 0.png and so on".encode("cp1252"))
    (crops / "README.txt").write_text("The files are named 0.png, 1.png and so on.")
    [entry] = open_data(crops)["crops"]
    assert (entry.image, entry.label) == (crops / "0.png", "Coffee")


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


def write_lmdb(folder, count):
    picture = encoded(word_image("Hotel"))
    with lmdb.open(str(folder), map_size=1 << 27) as environment, environment.begin(write=True) as transaction:
        transaction.put(b"num-samples", b"%d" % count)
        for number in range(1, count + 1):
            transaction.put(b"image-%09d" % number, picture)
            transaction.put(b"label-%09d" % number, b"Hotel")
    return folder


def test_data_sets_stream(tmp_path):
    def peak(count):
        splits = open_data(write_lmdb(tmp_path / str(count), count))
        tracemalloc.start()
        assert sum(map(len, in_batches(decode(spread(splits, None), [])))) == count
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(2000)[0] < 1.3 * peak(200)[0]


def test_a_truncated_lmdb_is_refused(command, tmp_path):
    with (write_lmdb(tmp_path / "set", 50) / "data.mdb").open("r+b") as file:
        file.truncate(20_000)
    assert_refused(command("edge.evaluate", "--data", "set"), "truncated")


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.integers(1, 100))
def test_spread_takes_distinct_entries_up_to_the_limit(sizes, limit):
    splits = {str(split): [(split, index) for index in range(size)] for split, size in enumerate(sizes)}
    chosen = list(spread(splits, limit))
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
