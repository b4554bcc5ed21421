"""Where a model comes from. Imports nothing slow."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.contract import from_known_fields

UNNAMED_MODULE = "FILE.py:NAME"  # what a message shows for a module that was given in memory


@dataclass(frozen=True)
class ModelSource:
    """A checkpoint or the user's module, and the options that go with them. By default, the bundled model."""

    checkpoint: Path | None = None
    recognizer: Path | None = None
    alphabet: str | None = None
    input_range: str | None = None
    align_corners: bool | None = None
    module: str | None = None
    input_size: str | None = None
    loaded: Any = None  # an nn.Module, in place of a checkpoint and `module`

    @classmethod
    def of(cls, model: Any, **options: Any) -> ModelSource:
        """From what the Python interface takes: a module, a checkpoint's path or None."""
        if model is None or isinstance(model, str | os.PathLike):
            return cls(Path(model) if model else None, **options)
        return cls(loaded=model, module=UNNAMED_MODULE, **options)

    @property
    def name(self) -> str:
        return "the module" if self.loaded is not None else str(self.checkpoint or self.module or "the bundled model")

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given, as keyword arguments."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and name not in ("checkpoint", "loaded")
        }

    def to_stored(self) -> dict[str, Any]:
        """In plain values, with paths that hold from any folder."""
        given = ({"checkpoint": self.checkpoint} if self.checkpoint else {}) | self.options
        return {name: str(value.resolve()) if isinstance(value, Path) else value for name, value in given.items()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> ModelSource:
        paths = {name: Path(stored[name]) for name in ("checkpoint", "recognizer") if name in stored}
        return from_known_fields(cls, stored | paths | {"loaded": None})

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
