"""Characters as stroke sequences, for Text Gestalt's Stroke-Focused Module."""

import re
import string
from pathlib import Path

from edge.data.text_files import read_text
from edge.errors import InputError

# The paper's nine basic strokes are 1 to 9. Its Figure 9 has 29 for b; the released table, which trained the
# authors' recognizer, has 28.
ENGLISH = dict(
    zip(
        string.ascii_uppercase + string.ascii_lowercase + string.digits,
        """
        341 299 8 29 2111 211 81 212 121 17 234 21 2432 242 89 29 894 294 89 12 7 43 2342 43 432 131
        68 28 8 82 81 61 87 26 52 57 234 2 66 6 89 29 82 26 89 17 7 43 2342 43 43 131
        89 2 631 99 312 129 689 13 8989 897
        """.split(),
        strict=True,
    )
)


def read_stroke_table(path: Path) -> dict[str, str]:
    """A line is a character, optionally a vertical bar, and digits: the English, Chinese and Korean tables' forms."""
    table = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if row := re.fullmatch(r"\s*(\S)\s+(?:\|\s+)?([0-9]+)\s*", line):
            table[row[1]] = row[2].replace("0", "")  # 0 is the end token, not a stroke
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected a character and its stroke digits, not {line!r}.")
    if not table:
        raise InputError(f"{path} holds no strokes.")
    return table
