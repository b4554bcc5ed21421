"""What a training run is asked to do. Each field is an option of `python -m edge.train`."""

from dataclasses import dataclass, field
from pathlib import Path

ADAPTIVE_OPTIONS = ("synthetic", "degradation", "freeze_sr", "steps", "batch", "lr")


@dataclass(frozen=True)
class Plan:
    output: Path = Path("runs/model.pth")
    # The model to start from.
    checkpoint: Path | None = None
    preset: str | None = None
    recognizer: Path | None = None
    alphabet: str | None = None
    input_range: str | None = None
    align_corners: bool | None = None
    expansion: int | None = None
    plain_attention: bool = False
    denoise: bool = False
    # The samples.
    data: list[Path] = field(default_factory=list)
    loose_data: list[Path] = field(default_factory=list)
    fonts: list[Path] = field(default_factory=list)
    words: Path | None = None
    synthetic: float = 0.5
    degradation: str = "camera"
    sharp: bool = False
    trust_labels: bool = False
    validation: float = 0.1
    # The losses.
    loss: str = "pixel"
    ctc: str = "joint"
    freeze_sr: bool = False
    image_weight: float = 100.0
    guide: Path | None = None
    stroke_table: Path | None = None
    pretrain_guide: str | None = None
    guide_size: str = "small"
    # The schedule.
    steps: int = 2000
    minutes: float | None = None
    batch: int = 64
    lr: float | None = None
    validate_every: int = 250
    precision: str | None = None
    compile: bool = False
    seed: int = 0
    # Those of ADAPTIVE_OPTIONS that the user left out, and that `with_defaults` may therefore choose.
    unset: tuple[str, ...] = ()

    @property
    def peak_lr(self) -> float:
        """Gentler for a model that is already trained."""
        return self.lr or (2e-3 if self.preset or self.pretrain_guide else 3e-4)
