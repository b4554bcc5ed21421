"""What `edge.read` found, printed as it comes and kept for the JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from edge.read.files import Found
from edge.read.output import output_line
from edge.ui.terminal import say


@dataclass
class Readings:
    results: list[dict[str, object]] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def show_readings(found: Iterable[Found], readings: Readings) -> None:
    has_advised = False
    for path, (text, confidence), corners, looks_like_photo in found:
        if looks_like_photo and not has_advised:
            say(f"{path} looks like a whole photograph, not a crop. Give --detect to find its text first.")
            has_advised = True
        print(output_line(path, text, confidence, corners))
        readings.results.append(
            {"path": path, "text": text, "confidence": confidence} | ({"box": corners} if corners else {})
        )
