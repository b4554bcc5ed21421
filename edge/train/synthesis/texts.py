"""What the synthetic images say: words and lines, and the numbers and codes of signs, receipts, plates and screens."""

import random
import string
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
from torch import Tensor

from edge.metrics import as_in_alphabet
from edge.train.synthesis.styles import Style

MAX_WORD_LENGTH, MAX_LENGTH = 20, 44
# 9 is a digit, 1 a digit but zero, A a capital, a a small letter and W a word. The rest stand for themselves.
PATTERNS = """
    9 19 19 19 199 199 1999 1999 2099 19999 199999 99999999 9999999999 9.9 9.99 19.99 199.99 19,99 1,999 1,999.99
    19,999 $9.99 $19.99 $19 $199 9% 19% 19.9% 199% -19.99 +19 #199 (19) (199) 19:99 9:99 99:99:99 99/99 99/99/2099
    2099-99-99 99.99.99 199-9999 199-199-9999 9-19 9/9 19g 199g 199mg 199ml 19kg 9.9L 19cm 19mm 19oz 9am 9pm 19th
    9x9 x9 No.19 v9.9 A A A AA AAA AAAA A9 A19 A199 19A AA199 AAA199 AAA-9999 AA99AAA 9AAA999 A999AA AA-999-AA
    99AA9999 A.A. A.A.A. A&A www.W.com W.com W.org W@W.com @W #W W_W W/W W-W W-W W&W W=9 [W] <W> {W} *W* W19 /W/W
    €9.99 €19 €19,99 19,99€ 9€ 199€ £9 £19 £9.99 £19.99 £1,999 ¥199 ¥1999 ¥1,999 19° 19°C -9°C 19.9°C 19°F 199°
""".split()
# Here ~ is a space, and X a capital or a digit.
LONG_NUMBERS = """
    9999~9999~9999~9999 9999-9999-9999-9999 9999999999999999 9999~999999~99999 9999999999999 999999999999
    99999999999999999999 9999999999999999999999999999 +19~199~199~9999 +19~9999~999999 (199)~199-9999 099-1999~9999
    AA99~9999~9999~9999~9999~99 XXXXX-XXXXX-XXXXX XXXXXXXXXXXXXXXXX S/N:~XXXXXXXXXXXX AA999999999AA 199.199.9.199
    99/99/2099~99:99:99 2099-99-99~99:99 1,999,999.99 199~999~999 XX:XX:XX:XX:XX:XX 978-9-99-999999-9
""".split()
PLATES = """
    AAA~999 AAA~9999 AAA-9999 AAA9999 9AAA999 999~AAA 999-AAA AA99~AAA AA-999-AA AA~999AA A~AA~1999 AA~AA~199 9999~AAA
    99-AAA-9 9A9~9999 A99~9AA AA~99999 XXXXXX XXXXXXX XXX~XXX XXX~XXXX AA99AA9999 999~999
""".split()
READINGS = """
    9 19 199 1999 19999 999999 99999999 9.9 19.9 19.99 199.9 9.999 1999.9 99:99 9:99 99:99:99 -9.9 -19 -19.9 99-99
""".split()
SLOTS = {
    "~": " ",
    "X": string.digits * 2 + string.ascii_uppercase,
    "9": string.digits,
    "1": string.digits[1:],
    "A": string.ascii_uppercase,
    "a": string.ascii_lowercase,
}
ENDINGS = [*",,,,,......::!!?;)", "'s", "'s", "...", '"', "*"]
ENCLOSURES = ["({})", "({}", '"{}"']
CASES: list[Callable[[str], str]] = [str.upper] * 4 + [str.capitalize] * 3 + [str] * 4

ENDING_CHANCE, ENCLOSURE_CHANCE = 0.1, 0.02
LINE_PARTS, LINE_CODE_CHANCE = (2, 6), 0.3  # a line's words and codes
RUN_CHANCE = 0.15  # that a digit repeats the last, since runs such as 000 are the hardest to count
KNOWN_WORD_CHANCE = 0.95  # otherwise random letters, so that the model does not learn the vocabulary alone
# A word's chance falls with its rank more slowly than Zipf's law has it, so that rare words are seen too.
RANK_OFFSET, RANK_EXPONENT = 20, -0.8
LETTER_EXPONENT = 0.5  # the same for a random letter, by how often the words use it


def in_alphabet(text: str, alphabet: str) -> str:
    """`text` as a model with this alphabet should read it: in the other case where it must, less what it lacks."""
    return "".join(as_in_alphabet(character, alphabet) for character in text)


class TextWriter:
    """Makes texts at random. `words` come commonest first; with none, letters are drawn at random."""

    def __init__(self, words: Sequence[str], drawable: str, seed: int) -> None:
        self.words, self.random = words, random.Random(seed)
        self.word_weights = list(accumulate((rank + RANK_OFFSET) ** RANK_EXPONENT for rank in range(len(words))))
        self.characters = drawable.replace(" ", "")
        self.letters = [c for c in self.characters if c.isalpha() and not c.isupper()] or self.characters
        # Were they drawn evenly, half of Latin-1's would have accents, which real text seldom has.
        uses = Counter("".join(words))
        self.letter_weights = list(accumulate((uses[letter] + 1) ** LETTER_EXPONENT for letter in self.letters))
        self.kinds: list[tuple[float, Style, Callable[[], str]]] = [
            (0.06, Style.WORD, lambda: self.code(PATTERNS)),
            (0.34, Style.WORD, lambda: self.as_on_a_sign(self.word())),
            (0.025, Style.WORD, lambda: self.as_on_a_sign(self.cut_off(self.word()))),
            (0.025, Style.WORD, lambda: self.as_on_a_sign(self.cut_off(f"{self.word()} {self.word()}"))),
            (0.29, Style.SIGN, lambda: self.as_on_a_sign(self.word())),
            (0.025, Style.SIGN, lambda: self.code(PATTERNS)),
            (0.02, Style.SIGN, lambda: self.line(2)),
            (0.005, Style.SIGN, lambda: self.code(LONG_NUMBERS)),
            (0.01, Style.SIGN, lambda: self.code("AAa9")),  # a lone character
            (0.015, Style.RECEIPT, self.random_characters),
            (0.045, Style.RECEIPT, lambda: self.line(self.random.randint(*LINE_PARTS))),
            (0.02, Style.RECEIPT, lambda: self.line(1)),
            (0.015, Style.RECEIPT, lambda: self.code(LONG_NUMBERS)),
            (0.015, Style.DISPLAY, lambda: self.code(READINGS)),
            (0.08, Style.PLATE, lambda: self.code(PLATES)),
            (0.01, Style.NO_TEXT, self.word),  # it sets the picture's shape, and is not drawn
        ]

    def text(self) -> tuple[str, Style]:
        [(_, style, write)] = self.random.choices(self.kinds, [share for share, *_ in self.kinds])
        return write(), style

    def word(self) -> str:
        if self.words and self.random.random() < KNOWN_WORD_CHANCE:
            return self.random.choices(self.words, cum_weights=self.word_weights)[0]
        length = self.random.randint(1, 9)
        return "".join(self.random.choices(self.letters, cum_weights=self.letter_weights, k=length))

    def random_characters(self) -> str:
        return "".join(self.random.choices(self.characters, k=self.random.randint(1, 10)))

    def code(self, patterns: Sequence[str]) -> str:
        text = ""
        for slot in self.random.choice(patterns):
            is_run = slot == "9" and text[-1:].isdigit() and self.random.random() < RUN_CHANCE
            text += self.word() if slot == "W" else self.random.choice(text[-1] if is_run else SLOTS.get(slot, slot))
        return text

    def line(self, parts: int) -> str:
        """Words in one case, and codes between them."""
        case = self.random.choice(CASES)
        return " ".join(
            self.code(PATTERNS) if self.random.random() < LINE_CODE_CHANCE else self.punctuated(case(self.word()))
            for _ in range(parts)
        )

    def cut_off(self, text: str) -> str:
        """As a detector's box may leave it."""
        return text[self.random.randint(0, 2) :][: self.random.randint(2, 12)]

    def as_on_a_sign(self, text: str) -> str:
        return self.punctuated(self.random.choice(CASES)(text))

    def punctuated(self, text: str) -> str:
        """Now and then."""
        draw = self.random.random()
        if draw < ENDING_CHANCE:
            return text + self.random.choice(ENDINGS)
        if draw < ENDING_CHANCE + ENCLOSURE_CHANCE:
            return self.random.choice(ENCLOSURES).format(text)
        return text


def make_texts(words: Sequence[str], drawable: str, count: int, seed: int) -> list[tuple[str, Style]]:
    """`count` texts of at most MAX_LENGTH of the `drawable` characters, each with the style to show it in."""
    writer, allowed, texts = TextWriter(words, drawable, seed), set(drawable), list[tuple[str, Style]]()
    while len(texts) < count:
        text, style = writer.text()
        text = " ".join((text if allowed.issuperset(text) else in_alphabet(text, drawable)).split())
        if 0 < len(text) <= (MAX_WORD_LENGTH if style == Style.WORD else MAX_LENGTH):
            texts.append((text, style))
    return texts


def to_classes(texts: Sequence[str], alphabet: str, length: int) -> np.ndarray:
    """CTC classes, padded with the blank."""
    classes = np.zeros(ord(max(alphabet)) + 1, np.int64)  # by code point
    classes[list(map(ord, alphabet))] = range(1, len(alphabet) + 1)
    return classes[np.array(texts, f"U{length}").view(np.uint32).reshape(-1, length)]


def blanks_last(classes: Tensor) -> Tensor:
    """Each row with its blanks moved to the end."""
    return classes.gather(1, (classes == 0).byte().argsort(dim=1, stable=True))
