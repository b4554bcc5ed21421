"""What all forms of a label file share: a row, and the names that its columns go by."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.data.images import SUFFIXES
from edge.errors import InputError

# Without case, spaces or punctuation.
TEXT_COLUMNS = {"label", "labels", "text", "word", "words", "transcription", "transcript", "gt", "truth", "groundtruth"}
IMAGE_COLUMNS = {"file", "filename", "filepath", "image", "imagename", "imagepath", "img", "imgpath", "name", "path"}


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # for messages, such as "line 7"
    name: str
    text: str


class BoxList(InputError):
    """Labels for training a detector: the places of the words in whole photographs."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is a list of boxes in photographs, not of crops and their texts. Cut the crops out first; in "
            "PPOCRLabel, Export Recognition Result writes them and rec_gt.txt."
        )

    @staticmethod
    def is_in(path: Path) -> bool:
        with path.open("rb") as file:
            return b'\t[{"' in file.read(1 << 16)


def is_image_name(cell: str) -> bool:
    return cell.strip().lower().endswith(SUFFIXES)


def column_name(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.lower()))


def text_column(path: Path, headings: Sequence[str]) -> int | None:
    """The column that is named as the text's, if there is one."""
    found = [index for index, heading in enumerate(headings) if column_name(heading) in TEXT_COLUMNS]
    if len(found) > 1:
        first, second = (headings[index].strip() for index in found[:2])
        raise InputError(f"{path}: both {first!r} and {second!r} could hold the text. Rename the one that does not.")
    return found[0] if found else None


def image_name(cells: Sequence[str]) -> str | None:
    """The first image that the cells name, by its whole path where another cell has that."""
    names = [cell.strip() for cell in cells if is_image_name(cell)]
    return max((name for name in names if name.endswith(names[0])), key=len, default=None)
