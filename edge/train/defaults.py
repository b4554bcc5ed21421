"""The options that a user left out, chosen for the job. docs/training.md has the measurements behind them."""

from dataclasses import replace

from edge.models.pipeline import Pipeline
from edge.train.config import TrainingConfig
from edge.train.real_data import RealDataset

FINE_TUNING_BATCH = 32
FINE_TUNING_EPOCHS = 40
NEW_CHARACTERS_LR = 1e-3  # the classifier's new rows have further to go
MIN_STEPS, MAX_STEPS = 100, 2000


def with_defaults(config: TrainingConfig, real_data: RealDataset, starting_model: Pipeline | None) -> TrainingConfig:
    """Teaching a trained model some labelled crops has a recipe of its own. All else keeps the plain defaults."""
    is_for_reading = config.ctc == "joint" and config.loss == "pixel" and real_data.texts and not real_data.pairs
    if starting_model is None or config.preset or not is_for_reading:
        return config
    batch = FINE_TUNING_BATCH if "batch" in config.unset else config.batch
    steps = min(max(FINE_TUNING_EPOCHS * len(real_data.hr) // batch, MIN_STEPS), MAX_STEPS)
    recipe = {
        "synthetic": config.synthetic if config.fonts or config.words else 0.0,
        "degradation": "bicubic",
        "freeze_sr": True,
        "batch": batch,
        "lr": None if set("".join(real_data.texts)) <= set(starting_model.alphabet) else NEW_CHARACTERS_LR,
        "steps": MAX_STEPS if config.minutes else steps,
    }
    return replace(config, **{name: value for name, value in recipe.items() if name in config.unset})  # type: ignore[arg-type]
