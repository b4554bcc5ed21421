"""Where a model comes from. Imports nothing slow."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from edge.contract import from_known_fields


@dataclass(frozen=True)
class ModelSource:
    """A checkpoint and the options that go with it, as `edge.load` takes them. By default, the bundled model."""

    checkpoint: Path | None = None
    recognizer: Path | None = None
    alphabet: str | None = None
    input_range: str | None = None
    align_corners: bool | None = None

    @property
    def name(self) -> str:
        return str(self.checkpoint or "the bundled model")

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given, as keyword arguments."""
        given = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "checkpoint"}
        return {name: value for name, value in given.items() if value is not None}

    def to_stored(self) -> dict[str, Any]:
        """In plain values, with paths that hold from any folder."""
        given = ({"checkpoint": self.checkpoint} if self.checkpoint else {}) | self.options
        return {name: str(value.resolve()) if isinstance(value, Path) else value for name, value in given.items()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "ModelSource":
        paths = {name: Path(stored[name]) for name in ("checkpoint", "recognizer") if name in stored}
        return from_known_fields(cls, stored | paths)

    def arguments(self) -> list[str]:
        """The words that name this model on a command line."""
        words = [str(self.checkpoint)] if self.checkpoint else []
        for name, value in self.options.items():
            option = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{option}" if value else f"--no-{option}")
            else:
                words.append(f"--{option}={value}")
        return words
