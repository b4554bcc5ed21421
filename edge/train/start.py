"""From a training configuration to the thing that is trained."""

import copy
import unicodedata

import torch
from torch import nn

from edge.checkpoints import native
from edge.checkpoints.loading import load, load_recognizer
from edge.checkpoints.torch_files import read_torch_file
from edge.contract import PRINTABLE
from edge.errors import InputError
from edge.models.estisr import ESTISR
from edge.models.pipeline import Pipeline
from edge.models.presets import PRESETS, create
from edge.train.config import TrainingConfig
from edge.train.guide.guide import Guide, load_guide
from edge.train.objectives import GuideObjective, Objective, PipelineObjective

GUIDE_UNITS = {"text-focused": "characters", "stroke-focused": "strokes"}
ACCENT_HANDICAP = 4.0  # a new accented letter starts as its plain letter, with a logit that much lower


@torch.no_grad()
def with_alphabet(model: Pipeline, alphabet: str) -> Pipeline:
    """Give the recognizer a classifier for `alphabet`, keeping what it knows of the characters that stay."""
    stage = model.recognizer.rnn[-1]
    old = stage.get_submodule("embedding")
    assert isinstance(old, nn.Linear)
    new = nn.Linear(old.in_features, len(alphabet) + 1)
    new.bias.fill_(old.bias.median())
    new.weight[0], new.bias[0] = old.weight[0], old.bias[0]
    for row, character in enumerate(alphabet, 1):
        known = character if character in model.alphabet else unicodedata.normalize("NFD", character)[0]
        if source := model.alphabet.find(known) + 1:
            new.weight[row] = old.weight[source]
            new.bias[row] = old.bias[source] - (0 if known == character else ACCENT_HANDICAP)
    stage.add_module("embedding", new)
    return Pipeline(model.sr, model.recognizer, alphabet, model.input_range)


def _untrained(config: TrainingConfig, preset: str) -> Pipeline:
    switches = {
        "expansion": config.expansion,
        "shrinking": False if config.plain_attention else None,
        "denoise": config.denoise or None,
    }
    settings = {name: value for name, value in switches.items() if value is not None}
    architecture = PRESETS[preset].architecture if preset in PRESETS else None
    if settings and architecture != "estisr":
        raise InputError(
            "--expansion, --plain-attention and --denoise shape a new ESTISR: add --preset mobile or paper."
        )
    if architecture in ("tsrn", "tbsrn", "srresnet"):
        settings["stn"] = True
    model = create(preset, config.alphabet, **settings)
    if isinstance(model.sr, ESTISR) and model.sr.config.residual:  # start as plain bicubic, which harms no recognizer
        for parameter in model.sr.upsampler[1].parameters():
            nn.init.zeros_(parameter)
    return model


def starting_model(config: TrainingConfig) -> Pipeline:
    if config.preset and config.checkpoint:
        raise InputError("give a checkpoint to continue from or a --preset to start afresh, not both.")
    if config.preset or config.expansion is not None or config.plain_attention or config.denoise:
        model = _untrained(config, config.preset or "")
    else:
        model = load(config.checkpoint, align_corners=config.align_corners)
    if config.recognizer:
        content = read_torch_file(config.recognizer)
        # For a standard CRNN file, --alphabet says what it reads already.
        described = None if native.is_ours(content) else config.alphabet
        model = Pipeline(model.sr, *load_recognizer(config.recognizer, content, described, config.input_range))
    elif config.input_range:
        model = Pipeline(model.sr, model.recognizer, model.alphabet, config.input_range)
    return model


def network_for(
    config: TrainingConfig, resumed_alphabet: str | None = None
) -> tuple[Pipeline | Guide, Pipeline | None]:
    """What is to be trained and, where that is a pipeline, the model that it starts from, with its own alphabet.

    A resumed run keeps its alphabet, which a later bundled model may not have.
    """
    torch.manual_seed(config.seed)
    if config.alphabet and len(set(config.alphabet)) < len(config.alphabet):
        repeated = next(character for character in config.alphabet if config.alphabet.count(character) > 1)
        raise InputError(f"--alphabet repeats {repeated!r}. Give each character once.")
    if config.pretrain_guide:
        return Guide.untrained(
            config.guide_size, config.pretrain_guide, config.alphabet or PRINTABLE, config.stroke_table
        ), None
    model = starting_model(config)
    if (alphabet := config.alphabet or resumed_alphabet or model.alphabet) == model.alphabet:
        return model, model
    if config.alphabet and config.ctc != "joint" and not resumed_alphabet:
        raise InputError("a new --alphabet needs the recognizer trained: use --ctc joint.")
    return with_alphabet(copy.deepcopy(model), alphabet), model


def objective_for(config: TrainingConfig, network: Pipeline | Guide) -> Objective:
    if isinstance(network, Guide):
        return GuideObjective(network)
    units = GUIDE_UNITS.get(config.loss)
    guide = load_guide(config.guide, network.alphabet, config.stroke_table) if config.guide else None
    if units != (guide.units if guide else None):
        raise InputError(
            f"--loss {config.loss} needs a --guide that reads {units}. Make one with --pretrain-guide {units}."
            if units
            else "--guide is used by --loss text-focused and stroke-focused only."
        )
    objective = PipelineObjective(network, config, guide)
    if not objective.trains_sr and config.ctc != "joint":
        raise InputError("with no SR network to train and a frozen recognizer, nothing would learn: use --ctc joint.")
    return objective
