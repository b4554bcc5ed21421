"""The files that the TextZoom family's own code saves: TSRN, TBSRN, SRResNet, SRCNN and the standard CRNN."""

import re
from pathlib import Path

from torch import Tensor

from edge.checkpoints.torch_files import SUPPORTED, is_zip
from edge.checkpoints.weights import VARIANT, build_with_weights, check_limits, reading_configuration
from edge.contract import ALPHANUMERIC
from edge.errors import InputError, some_of
from edge.models.architectures import SrNetwork, build_sr
from edge.models.crnn import CRNN, CrnnConfig

Weights = dict[str, Tensor]

# In this order: TATT and TPGSR share most names with TSRN, and so does TBSRN.
SIGNATURES = {
    "crnn": r"cnn\.conv0\.",
    "text prior": r"infoGen\.",
    "tbsrn": r"block\d+\.feature_enhancer\.",
    "tsrn": r"block\d+\.gru1\.",
    "srresnet": r"block\d+\.prelu\.",
    "srcnn": r"conv3\.weight$",
    "pipeline": r"recognizer\.cnn\.conv0\.",
}
# In the authors' files, and never used at inference. The STN only aligns the training pairs, except in an SRCNN.
TRAINING_STN = [r"stn_head\.stn_(convnet|fc1|fc2)\..*", r"tps\.(inverse_kernel|padding_matrix|target_.*)"]
DEAD_WEIGHTS = {
    "tsrn": TRAINING_STN,
    "srresnet": TRAINING_STN,
    "tbsrn": [
        *TRAINING_STN,
        r"(conv|bn)\.\w+",
        r"block\d+\.gru[12]\.(conv1\.\w+|gru\.\w+_l0(_reverse)?)",
        r"block\d+\.feature_enhancer\.multihead\.compress_attention_linear\.\w+",
    ],
    "srcnn": [r"tps\.(padding_matrix|target_control_points)"],
}


def recognize(weights: Weights, path: Path) -> str:
    kind = next((kind for kind, mark in SIGNATURES.items() if any(re.match(mark, name) for name in weights)), None)
    if kind == "text prior":
        raise InputError(f"{path} is a TATT or TPGSR model, which needs a text prior network. Those are not supported.")
    if kind == "pipeline":
        raise InputError(
            f"{path} is a pipeline's bare weights, without its sizes. Store it with edge.save(model, path)."
        )
    if kind == "srcnn" and ("conv1.weight" not in weights or weights["conv1.weight"].shape[2:] != (9, 9)):
        kind = None  # many a network calls its layers conv1 to conv3
    if kind is None:
        found = (
            f"whose weights are called {some_of(list(weights))}" if weights else "with no weights in a place we know"
        )
        raise InputError(
            f"{path} is not a checkpoint of ours, but another network's file, {found}. What can be loaded is "
            f"{SUPPORTED}, under their authors' layer names."
        )
    return kind


def _size(weights: Weights, name: str, axis: int, path: Path) -> int:
    if name not in weights or weights[name].ndim <= axis:
        raise InputError(f"{path} lacks the weight {name}, or has it misshapen, {VARIANT}.")
    return weights[name].shape[axis]


def load_sr(weights: Weights, path: Path, align_corners: bool | None) -> SrNetwork:
    kind = recognize(weights, path)
    if kind == "crnn":
        raise InputError(f"{path} is a CRNN. Give the SR network as the checkpoint, and this file as --recognizer.")
    weights = dict(weights)
    if kind == "srcnn":
        settings = {"mask": _size(weights, "conv1.weight", 1, path) == 4} | _sampler(weights, path, align_corners)
        last, renames = "conv3", {r"enlarge\.stn_": "stn_head.stn_", r"enlarge\.tps": "tps"}
    else:
        tail = max(int(number[1]) for name in weights if (number := re.match(r"block(\d{1,2})\.", name)))
        settings = {"mask": _size(weights, "block1.0.weight", 1, path) == 4, "blocks": tail - 3}  # type: ignore[dict-item]
        last = f"block{tail}.1"
        renames = {
            r"stem\.": "block1.",
            **{rf"blocks\.{index}\.(branch\.)?": f"block{index + 2}." for index in range(tail - 3)},
            r"merge\.": f"block{tail - 1}.",
            r"upsampler\.widen": f"block{tail}.0.conv",
            r"upsampler\.activation": f"block{tail}.0.prelu",
            r"upsampler\.paint": last,
        }
    if settings["mask"]:  # nothing reads the mask that such a network also predicts
        weights |= {name: weights[name][:3] for name in (f"{last}.weight", f"{last}.bias") if name in weights}

    def authors_name(name: str) -> str:
        ours = next((pattern for pattern in renames if re.match(pattern, name)), None)
        return re.sub(ours, renames[ours], name, count=1) if ours else name

    with reading_configuration(path):
        check_limits(settings)
        return build_with_weights(lambda: build_sr(kind, **settings), weights, path, authors_name, DEAD_WEIGHTS[kind])


def _sampler(weights: Weights, path: Path, align_corners: bool | None) -> dict[str, bool]:
    """The settings of an SRCNN's spatial transformer."""
    if not any(name.startswith(("tps.", "stn_head.")) for name in weights):
        return {}
    if align_corners is None and not is_zip(path):
        raise InputError(
            f"{path} is an SRCNN with a sampler, from a torch so old that align_corners may have been true or false. "
            "Give --align-corners if it was trained on torch 1.2 or older, and --no-align-corners otherwise."
        )
    return {"stn": True, "align_corners": bool(align_corners)}


def load_crnn(weights: Weights, path: Path, alphabet: str | None) -> tuple[CRNN, str]:
    if (kind := recognize(weights, path)) != "crnn":
        raise InputError(f"{path} is an SR network ({kind}). Give it as the checkpoint, and the CRNN as --recognizer.")
    classes, characters = _size(weights, "rnn.1.embedding.weight", 0, path), alphabet or ALPHANUMERIC
    if classes != len(characters) + 1:
        remedy = (
            "Check that --alphabet leaves the blank out, and has the space if the model reads one."
            if alphabet
            else "Give its characters, or its dictionary file, as --alphabet."
        )
        raise InputError(
            f"{path} has {classes} classes, so a blank and {classes - 1} characters, but the "
            f"{'given' if alphabet else 'default'} alphabet has {len(characters)}. {remedy}"
        )
    if _size(weights, "cnn.conv0.weight", 1, path) != 1:
        raise InputError(f"{path}: cnn.conv0.weight takes colour, but the standard CRNN takes one grey channel.")
    config = CrnnConfig(
        channels=tuple(_size(weights, f"cnn.conv{index}.bias", 0, path) for index in range(7)),
        hidden=_size(weights, "rnn.0.rnn.weight_hh_l0", 1, path),
    )
    with reading_configuration(path):
        return build_with_weights(lambda: CRNN(config, classes), weights, path), characters
