"""Make a trained checkpoint the bundled model, with a calibrated confidence.

It takes the checkpoint and the data as edge.train does: python -m recipes.bundle CKPT --data DATA ...
"""

import argparse
from bisect import bisect
from statistics import fmean

import numpy as np
import torch

import edge
from edge import ctc
from edge.checkpoints.loading import BUNDLED
from edge.data.samples import load_samples, stack_images
from edge.data.windows import join_logits
from edge.models.pipeline import Pipeline
from edge.runtimes import open_model
from edge.train.config import TrainingConfig
from edge.train.real_data import open_splits

SCALES = np.arange(0.5, 2, 0.02).round(2).tolist()


def fit_scale(model: Pipeline, config: TrainingConfig) -> float:
    """The factor on the logits that makes the mean confidence on the validation sets the share read exactly."""
    runtime, lines, right = open_model(model), [], []
    for split in open_splits(config).values():
        for sample in load_samples(split.held_out(config.validation), []):
            if sample.label:
                lines.append(logits := join_logits(runtime.run(stack_images([sample])).logits))
                text = ctc.spell(ctc.best_path(logits), model.alphabet)
                right.append(split.labelling.is_exact(text, sample.label, model.alphabet))

    def mean_confidence(scale: float) -> float:
        return fmean(reading.confidence for reading in ctc.decode([scale * line for line in lines], model.alphabet))

    return SCALES[bisect(SCALES, fmean(right), hi=len(SCALES) - 1, key=mean_confidence)]


if __name__ == "__main__":
    TrainingConfig.add_options(command := argparse.ArgumentParser(description=__doc__))
    args = command.parse_args()
    model = edge.load(args.checkpoint)
    scale = fit_scale(model, TrainingConfig.from_arguments(args))
    for parameter in model.recognizer.rnn[-1].get_submodule("embedding").parameters():
        parameter.detach().mul_(scale)
    edge.save(model, BUNDLED, torch.float16)
    print(f"Scaled the logits by {scale}, and wrote {BUNDLED}.")
