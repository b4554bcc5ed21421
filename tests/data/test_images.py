"""Images as people save them."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from edge.contract import LR_SIZE
from edge.data.images import open_image, resize_pixels
from edge.errors import InputError
from tests.helpers import encoded, word_image


def rotated_by_exif(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def with_palette(image):
    """Without loss, unlike `quantize`, and with indices that are not the grey levels."""
    indexed = ImageOps.invert(image.convert("L"))
    indexed.putpalette([255 - index for index in range(256) for _ in "RGB"])
    return encoded(indexed, "GIF")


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
    "palette": with_palette,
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


def test_too_many_pixels_are_refused_before_decoding():
    with pytest.raises(InputError, match="80,000,000 pixels"):
        open_image(encoded(Image.new("1", (9000, 9000)))[:200])
