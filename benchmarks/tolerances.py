"""The measurements that the parity gate's tolerances rest on, from the blocks that training holds out.

Each figure is the worst over the data sets. The last columns say how often a random draw of that many samples fails.

example:
  python -m benchmarks.tolerances artifacts/*.pte artifacts/*.onnx --data textzoom/train2 words/iiit5k lines/sroie
"""

import argparse
import random
from pathlib import Path

from rich.table import Table

from edge.data.embedded import embedded_samples
from edge.data.samples import load_samples
from edge.outputs import reference_path
from edge.parity.comparison import Errors, SampleErrors, compare
from edge.parity.finder import open_server
from edge.parity.gate import MIN_SAMPLES, TOLERANCES, Tolerance, numeric_criteria, text_criteria
from edge.parity.reference import Reference, run_server
from edge.parity.reference_file import read_reference
from edge.runtimes import open_model
from edge.train.config import TrainingConfig
from edge.train.real_data import open_splits
from edge.ui import cli
from edge.ui.terminal import show, track

DRAW_SIZES, DRAWS = (MIN_SAMPLES, 256), 1000


def failure_rate(rows: list[SampleErrors], size: int, tolerance: Tolerance) -> float:
    """Among the draws that hold enough evidence for a verdict."""
    generator = random.Random(0)
    draws = [Errors.of(generator.sample(rows, size)) for _ in range(DRAWS)]
    failed = [
        not all(row.passed for row in numeric_criteria(errors, size, tolerance) + text_criteria(errors, tolerance))
        for errors in draws
        if errors.sure_samples >= tolerance.min_sure_samples
    ]
    return sum(failed) / len(failed)


def worst_figures(sets: list[list[SampleErrors]], tolerance: Tolerance) -> dict[str, float]:
    def logit_error(is_sure: bool) -> float:
        parts = ([row for row in rows if row.is_sure == is_sure] for rows in sets)
        return max(Errors.of(part).logit_error for part in parts if len(part) >= MIN_SAMPLES)

    each, pooled = [Errors.of(rows) for rows in sets], [row for rows in sets for row in rows]
    overall = Errors.of(pooled)
    return {
        "largest SR error": overall.sr_max_error or 0,
        "SR PSNR dB": min(errors.sr_psnr_db or 0 for errors in each),
        "logit error, sure": logit_error(True),
        "unsure": logit_error(False),
        "% changed where sure, all sets": 100 * overall.changed_sure_texts / overall.sure_samples,
        "points lost, all sets": 100 * ((overall.server_accuracy or 0) - (overall.accuracy or 0)),
        **{f"% failing at {size}": 100 * failure_rate(pooled, size, tolerance) for size in DRAW_SIZES},
    }


def main(args: argparse.Namespace) -> object:
    config, sets = TrainingConfig(data=args.data), [embedded_samples("verification")]
    sets += [list(load_samples(split.held_out(config.validation), [])) for split in open_splits(config).values()]
    references: dict[str, list[Reference]] = {}
    results = {}
    for path in track(args.artifacts, "Comparing"):
        runtime, provenance = open_model(path), read_reference(reference_path(path)).provenance
        if provenance.pipeline_hash not in references:
            server = open_server(provenance.inputs.model)
            references[provenance.pipeline_hash] = [run_server(server, samples) for samples in sets]
        rows = [
            compare(one.batches(), provenance.alphabet, runtime.run)[0] for one in references[provenance.pipeline_hash]
        ]
        results[path.name] = worst_figures(rows, TOLERANCES[runtime.metadata.precision])
    table = Table("", *next(iter(results.values())), caption=f"{sum(map(len, sets))} samples in {len(sets)} sets")
    for name, figures in results.items():
        table.add_row(name, *(f"{figure:.3g}" for figure in figures.values()))
    show(table)
    return {"results": results}


if __name__ == "__main__":
    command = cli.parser("benchmarks.tolerances", __doc__)
    command.add_argument("artifacts", nargs="+", type=Path, metavar="ARTIFACT", help="each beside its reference")
    command.add_argument("--data", type=Path, nargs="+", required=True, help="the training sets")
    cli.run(command, main)
