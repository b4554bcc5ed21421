"""What the synthetic images say: words, and the numbers and codes of signs, receipts, plates and screens."""

import random
import string
from collections.abc import Sequence
from itertools import accumulate

from torch import Tensor

MAX_LENGTH = 20
# 9 is a digit, 1 a digit but zero, A a capital, a a small letter and W a word. The rest stand for themselves.
PATTERNS = """
    9 19 19 19 199 199 1999 1999 2099 19999 199999 99999999 9999999999 9.9 9.99 19.99 199.99 19,99 1,999 1,999.99
    19,999 $9.99 $19.99 $19 $199 9% 19% 19.9% 199% -19.99 +19 #199 (19) (199) 19:99 9:99 99:99:99 99/99 99/99/2099
    2099-99-99 99.99.99 199-9999 199-199-9999 9-19 9/9 19g 199g 199mg 199ml 19kg 9.9L 19cm 19mm 19oz 9am 9pm 19th
    9x9 x9 No.19 v9.9 A A A AA AAA AAAA A9 A19 A199 19A AA199 AAA199 AAA-9999 AA99AAA 9AAA999 A999AA AA-999-AA
    99AA9999 A.A. A.A.A. A&A www.W.com W.com W.org W@W.com @W #W W_W W/W W-W W-W W&W W=9 [W] <W> {W} *W* W19 /W/W
""".split()
ENDINGS = [*",,,,,......::!!?;)", "'s", "'s", "...", '"', "*"]


def in_alphabet(text: str, alphabet: str) -> str:
    """`text` as a model with this alphabet should read it: in the other case where it must, less what it lacks."""
    return "".join(
        next((form for form in (c, c.lower(), c.upper()) if len(form) == 1 and form in alphabet), "") for c in text
    )


def make_texts(words: Sequence[str], drawable: str, count: int, seed: int) -> list[str]:
    """Texts in the `drawable` characters. Words come commonest first; with none, letters are drawn at random."""
    dice = random.Random(seed)
    ranks = list(accumulate((rank + 20) ** -0.8 for rank in range(len(words))))
    characters = drawable.replace(" ", "")
    letters = [c for c in characters if c.isalpha() and not c.isupper()] or characters
    slots = {"9": string.digits, "1": string.digits[1:], "A": string.ascii_uppercase, "a": string.ascii_lowercase}

    def word() -> str:
        if words and dice.random() < 0.95:
            return dice.choices(words, cum_weights=ranks)[0]
        return "".join(dice.choices(letters, k=dice.randint(1, 9)))

    def text() -> str:
        kind = dice.random()
        if kind < 0.04:
            return "".join(dice.choices(characters, k=dice.randint(1, 10)))
        if kind < 0.22:
            return "".join(word() if c == "W" else dice.choice(slots.get(c, c)) for c in dice.choice(PATTERNS))
        chosen = word() if kind < 0.97 else f"{word()} {word()}"
        if kind > 0.94:  # cut off by the detector
            chosen = chosen[dice.randint(0, 2) :][: dice.randint(2, 12)]
        chosen = dice.choice([chosen.upper()] * 4 + [chosen.capitalize()] * 3 + [chosen] * 4)
        mark = dice.random()
        return (
            chosen + dice.choice(ENDINGS)
            if mark < 0.1
            else dice.choice(["({})", "({}", '"{}"']).format(chosen)
            if mark < 0.12
            else chosen
        )

    texts: list[str] = []
    allowed = set(drawable)
    while len(texts) < count:
        candidate = text()
        if not allowed.issuperset(candidate):
            candidate = in_alphabet(candidate, drawable)
        if 0 < len(candidate := candidate.strip()) <= MAX_LENGTH:
            texts.append(candidate)
    return texts


def encode(texts: Sequence[str], alphabet: str, length: int) -> list[list[int]]:
    """CTC classes, padded with the blank."""
    classes = {character: index for index, character in enumerate(alphabet, 1)}
    return [[classes[c] for c in text] + [0] * (length - len(text)) for text in texts]


def packed(classes: Tensor) -> Tensor:
    """Each row with its blanks moved to the end."""
    return classes.gather(1, (classes == 0).byte().argsort(dim=1, stable=True))
