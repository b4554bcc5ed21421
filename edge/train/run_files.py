"""The files that one training run owns. Imports nothing slow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edge.errors import InputError
from edge.outputs import CHECKPOINT, CURVES, Output


@dataclass(frozen=True)
class RunFiles:
    best: Path

    def _beside(self, suffix: str) -> Path:
        return self.best.with_name(self.best.name.removesuffix(".pth") + suffix)

    @property
    def last(self) -> Path:
        return self._beside(".last.pth")

    @property
    def curves(self) -> Path:
        return self._beside(".html")

    def outputs(self) -> list[Output]:
        kinds = {self.best: CHECKPOINT, self.last: CHECKPOINT, self.curves: CURVES}
        return [Output(path, kind, "--output") for path, kind in kinds.items()]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """The system releases the lock however the process ends, so a killed run leaves no claim behind."""
        from filelock import FileLock, Timeout

        self.best.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.last.with_name(f".{self.last.name}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"another run is writing {self.best}. Wait for it, or choose another --output.") from error
        try:
            yield
        finally:
            Path(lock.lock_file).unlink(missing_ok=True)
            lock.release()
