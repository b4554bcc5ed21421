"""Find the layers that int8 hurts most, and keep enough of them in float to pass the parity gate."""

from dataclasses import dataclass, replace

from converters.graph.graph import Graph
from converters.quantization.calibration import Ranges
from converters.quantization.quantize import Recipe, layers_of, quantize
from converters.quantization.simulation import int8_share, simulate
from edge.contract import Metadata
from edge.parity.reference import Reference
from edge.ui.terminal import say, track

RANKING_SAMPLES = 8
# A few samples rule out most candidates. They get more room, since their error is a rough estimate.
SCREENING_SAMPLES, SCREENING_ROOM = 24, 1.25
# Below this share of what the recipe can make int8, the file would be int8 in name only.
MIN_INT8_KEPT = 0.25
# How much of the gate's limits a model may use on the tuning samples, so that it also passes on others. A fallback
# gets less, since it was chosen for doing well on these.
MAX_ERROR_SHARE, MAX_FALLBACK_ERROR_SHARE = 0.9, 0.75


@dataclass(frozen=True)
class Sensitivity:
    layer: str
    error_share: float  # of the gate's limits
    sr_psnr_db: float | None
    logit_error: float


def rank_layers(
    graph: Graph, metadata: Metadata, ranges: Ranges, recipe: Recipe, tuning: Reference
) -> list[Sensitivity]:
    """What each layer costs when it alone is int8, worst first."""
    metadata, probes = replace(metadata, calibration=""), tuning.first(RANKING_SAMPLES)
    layers, ranking = layers_of(graph), []
    for layer in track(layers, "Ranking the layers"):
        verdict = simulate(quantize(graph, ranges, recipe, layers.keys() - {layer}), metadata, probes)
        assert verdict.errors
        ranking.append(Sensitivity(layer, verdict.error_share, verdict.errors.sr_psnr_db, verdict.errors.logit_error))
    return sorted(ranking, key=lambda row: -row.error_share)


def choose_float_layers(
    graph: Graph, metadata: Metadata, ranges: Ranges, recipe: Recipe, tuning: Reference
) -> list[str]:
    """The fewest of the most sensitive layers that are enough, in simulation. None, if too many would be needed."""
    metadata = replace(metadata, calibration="")

    def is_good(candidate: Graph, max_error_share: float) -> bool:
        screening = simulate(candidate, metadata, tuning.first(SCREENING_SAMPLES))
        if screening.error_share > SCREENING_ROOM * max_error_share:
            return False
        verdict = simulate(candidate, metadata, tuning)
        return not verdict.failures and verdict.error_share <= max_error_share

    all_int8 = quantize(graph, ranges, recipe)
    if is_good(all_int8, MAX_ERROR_SHARE):
        return []
    say("Int8 is too close to the parity gate's limits. Looking for the layers to keep in float.")
    ranking = [row.layer for row in rank_layers(graph, metadata, ranges, recipe, tuning)]
    count, min_int8_share = 1, MIN_INT8_KEPT * int8_share(all_int8)
    while int8_share(mixed := quantize(graph, ranges, recipe, ranking[:count])) >= min_int8_share:
        if is_good(mixed, MAX_FALLBACK_ERROR_SHARE):
            return ranking[:count]
        count += 1 + count // 3
    return []
