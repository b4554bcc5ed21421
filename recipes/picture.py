"""Redraw the manual's pictures, from our own renderings: python -m recipes.picture"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from edge import ctc
from edge.data.embedded import embedded_samples
from edge.data.images import to_picture
from edge.data.samples import stack_images
from edge.runtimes import open_model

COLUMNS, TILE, GAP, MARGIN = 5, (192, 48), 8, 64


def blurry_crop(text: str, ink: str, ground: str) -> Image.Image:
    font = ImageFont.load_default(48)
    sharp = Image.new("RGB", (int(font.getlength(text)) + 24, 60), ground)
    ImageDraw.Draw(sharp).text((12, 30), text, ink, font, "lm")
    return sharp.filter(ImageFilter.GaussianBlur(3)).reduce(2)


def draw_example() -> None:
    """The blurriest synthetic words that the model reads."""
    runtime, samples = open_model(), embedded_samples("verification")
    images = stack_images(samples)
    sr, logits = runtime.run(images)
    readings = ctc.decode(logits, runtime.metadata.alphabet)
    sure = [i for i, (text, confidence) in enumerate(readings) if text == samples[i].label and confidence > 0.3]
    long_words = [i for i in sure if len(readings[i].text) > 4]
    blurriest = sorted(long_words, key=lambda i: np.abs(np.diff(images[i])).mean() / images[i].std((1, 2)).mean())
    sheet = Image.new("RGB", (MARGIN + COLUMNS * (TILE[0] + GAP), 3 * (TILE[1] + GAP)), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(20)
    tops = [GAP + row * (TILE[1] + GAP) for row in range(3)]
    for top, title in zip(tops, ("input", "SR", "text"), strict=True):
        pen.text((GAP, top + TILE[1] // 2), title, "grey", font, "lm")
    for column, index in enumerate(blurriest[:COLUMNS]):
        left = MARGIN + column * (TILE[0] + GAP)
        for top, picture in zip(tops, (images[index], sr[index]), strict=False):
            sheet.paste(to_picture(picture).resize(TILE, Image.Resampling.BICUBIC), (left, top))
        pen.text((left + TILE[0] // 2, tops[2] + TILE[1] // 2), readings[index].text, "black", font, "mm")
    sheet.save("docs/example.png", optimize=True)


if __name__ == "__main__":
    draw_example()
    blurry_crop("Harbour", "ivory", "darkslategrey").save("docs/samples/word.png")
    blurry_crop("Amount due: 19.99", "black", "linen").save("docs/samples/line.png")
