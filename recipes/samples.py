"""Remake the embedded calibration and verification samples: python -m recipes.samples WORDS

It needs the fonts and the word list that recipes/mobile.sh sets up.
"""

import sys
from pathlib import Path

import torch

from edge.contract import ASSETS, PRINTABLE
from edge.data.embedded import SAMPLES, write_sheet
from edge.train.config import Plan
from edge.train.real_data import load_photos
from edge.train.sampler import Feed

if __name__ == "__main__":
    plan = Plan(words=Path(sys.argv[1]), seed=1001)
    feed = Feed(plan, load_photos(plan, PRINTABLE), PRINTABLE, torch.device("cpu"))
    torch.manual_seed(plan.seed)
    for purpose in ("calibration", "verification"):
        write_sheet(feed.synthetic_samples(SAMPLES), ASSETS / f"{purpose}.png")
