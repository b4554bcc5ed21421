import io
import os
import random
import subprocess
import sys
from pathlib import Path

import lmdb
from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests/fixtures"
RELEASED = FIXTURES / "release-0.1.0"
WORDS = ["Coffee", "EXIT", "2.50", "market", "Hotel", "$19"]


def python(*args, cwd=None, before=(), **environment):
    """A real process, with the checkout on its path."""
    env = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | environment
    words = [*before, sys.executable, *args]
    return subprocess.run(list(map(str, words)), cwd=cwd, env=env, capture_output=True, text=True, check=False)


def word_image(word, ink="black", ground="white", mode="RGB"):
    font = ImageFont.load_default(32)
    left, top, right, bottom = font.getbbox(word)
    image = Image.new(mode, (right - left + 8, bottom - top + 8), ground)
    ImageDraw.Draw(image).text((4 - left, 4 - top), word, ink, font)
    return image


def encoded(image, form="PNG", **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


def write_lmdb(folder, count):
    picture = encoded(word_image("Hotel"))
    with lmdb.open(str(folder), map_size=1 << 27) as environment, environment.begin(write=True) as transaction:
        transaction.put(b"num-samples", b"%d" % count)
        for number in range(1, count + 1):
            transaction.put(b"image-%09d" % number, picture)
            transaction.put(b"label-%09d" % number, b"Hotel")
    return folder


def write_numbers(folder, count, repeats=1):
    """A labelled folder of distinct numbers, such as the released digits.pth reads. Repeats make them long."""
    folder.mkdir()
    numbers = [str(number) * repeats for number in random.Random(0).sample(range(100, 10**6), count)]
    for index, number in enumerate(numbers):
        word_image(number).save(folder / f"{index}.png")
    (folder / "labels.tsv").write_text("".join(f"{index}.png\t{number}\n" for index, number in enumerate(numbers)))
    return folder


def assert_refused(result, *words, status=2):
    """One message that names the cause, and no traceback."""
    errors = [line for line in result.err.splitlines() if "error:" in line]
    assert (result.status, len(errors)) == (status, 1), result.err
    assert all(word in errors[0] for word in words), errors[0]
    assert "Traceback" not in result.err
