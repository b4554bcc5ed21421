"""The options that a user left out, chosen for the job. docs/training.md has the measurements behind them."""

from dataclasses import replace

from edge.models.pipeline import Pipeline
from edge.train.config import Plan
from edge.train.real_data import Photos

FINE_TUNING_BATCH = 32
FINE_TUNING_EPOCHS = 40
NEW_CHARACTERS_LR = 1e-3  # the classifier's new rows have further to go
MIN_STEPS, MAX_STEPS = 100, 2000


def with_defaults(plan: Plan, photos: Photos, starting_model: Pipeline | None) -> Plan:
    """Teaching a trained model some labelled crops has a recipe of its own. All else keeps `Plan`'s defaults."""
    is_for_reading = plan.ctc == "joint" and plan.loss == "pixel" and any(photos.texts) and not len(photos.pairs)
    if starting_model is None or plan.preset or not is_for_reading:
        return plan
    batch = FINE_TUNING_BATCH if "batch" in plan.unset else plan.batch
    steps = min(max(FINE_TUNING_EPOCHS * len(photos.texts) // batch, MIN_STEPS), MAX_STEPS)
    recipe = {
        "synthetic": plan.synthetic if plan.fonts or plan.words else 0.0,
        "degradation": "bicubic",
        "freeze_sr": True,
        "batch": batch,
        "lr": None if set("".join(photos.texts)) <= set(starting_model.alphabet) else NEW_CHARACTERS_LR,
        "steps": MAX_STEPS if plan.minutes else steps,
    }
    return replace(plan, **{name: value for name, value in recipe.items() if name in plan.unset})  # type: ignore[arg-type]
