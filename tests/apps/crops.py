from dataclasses import asdict

import numpy as np
from PIL import Image

from apps.vectors import case_of
from edge.runtimes import open_model


def random_cases(artifact, count=40):
    """Noise of many sizes, among them those at which a crop gains a window."""
    random, runtime = np.random.default_rng(0), open_model(artifact)
    sizes = [(width, 16) for width in (111, 112, 175, 176)] + [(500, 1), (1, 90)]
    sizes += np.exp(random.uniform(0, (6.2, 5), (count, 2))).astype(int).tolist()
    crops = (Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8)) for width, height in sizes)
    return [asdict(case_of(runtime, f"noise of {crop.size}", crop)) for crop in crops]
