"""Remake the embedded calibration and verification samples: python -m recipes.samples WORDS

It needs the fonts and the word list that recipes/mobile.sh sets up.
"""

import sys
from pathlib import Path

import torch

from edge.contract import ASSETS, PRINTABLE
from edge.data.embedded import SAMPLES, write_sheet
from edge.train.config import TrainingConfig
from edge.train.real_data import load_real_data
from edge.train.sampler import BatchSampler

if __name__ == "__main__":
    config = TrainingConfig(words=Path(sys.argv[1]), seed=1001)
    sampler = BatchSampler(config, load_real_data(config, PRINTABLE), PRINTABLE, torch.device("cpu"))
    torch.manual_seed(config.seed)
    for purpose in ("calibration", "verification"):
        words = [sample for sample in sampler.synthetic_samples(3 * SAMPLES) if sample.window_count == 1]
        write_sheet([sample for sample in words if sample.label][:SAMPLES], ASSETS / f"{purpose}.png")
