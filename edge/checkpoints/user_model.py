"""The user's own module as the server: its weights, and what it has to give."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from edge.checkpoints import native
from edge.checkpoints.torch_files import read_torch_file
from edge.checkpoints.user_code import blaming_user_code
from edge.checkpoints.weights import state_dict_in
from edge.contract import LR_SIZE, NO_SR, Geometry, Metadata, parse_size, size_text
from edge.data.windows import geometry_for
from edge.errors import InputError, some_of
from edge.models.modes import device_of, evaluating

CONTRACT = "It must map N x 3 x H x W to `logits` of N x T x C, or to `(sr, logits)`"


def load_weights(module: nn.Module, path: Path) -> None:
    """Strictly. A prefix that all the names share, on either side, is passed over: so a wrapper takes a bare file."""
    content = read_torch_file(path)
    stored = state_dict_in(content["weights"] if native.is_ours(content) else content)
    own = {name: tensor for name, tensor in module.state_dict().items() if isinstance(tensor, Tensor)}
    full_names = dict(zip(state_dict_in(own), own, strict=True))

    def lacking(names: Any, others: Any) -> list[str]:  # older files have no counters, and inference reads none
        return [name for name in names if name not in others and not name.endswith("num_batches_tracked")]

    problems = {"lacks": lacking(full_names, stored), "has no place for": lacking(stored, full_names)}
    if any(problems.values()):
        misfits = [
            f"{'the file' if verb == 'lacks' else 'the module'} {verb} {some_of(names)}"
            for verb, names in problems.items()
            if names
        ]
        raise InputError(
            f"{path} does not fit the module: {'; '.join(misfits)}. Build it as it was trained, or load the weights in "
            "your own function and give no checkpoint."
        )
    weights = {full_names[name]: tensor for name, tensor in stored.items() if name in full_names}
    for name, tensor in weights.items():
        if tensor.shape != own[name].shape:
            raise InputError(
                f"{path}: {name} has the shape {list(tensor.shape)}, and the module's has {list(own[name].shape)}. "
                "Build it as it was trained."
            )
    module.load_state_dict(weights, strict=False)


def _probe(module: nn.Module, size: tuple[int, int]) -> tuple[Tensor, ...]:
    image = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0)).to(device_of(module))
    remedy = "If it takes another size, give --input-size WIDTHxHEIGHT; if it takes grey or more arguments, wrap it."
    with evaluating(module), blaming_user_code(f"fails on an RGB image of {size_text(size)}", remedy):
        first, second = (module(image.clone()) for _ in range(2))
    outputs = tuple(first) if isinstance(first, tuple | list) else (first,)
    if len(outputs) not in (1, 2) or not all(isinstance(output, Tensor) for output in outputs):
        raise InputError(f"the module gives ({', '.join(type(output).__name__ for output in outputs)}). {CONTRACT}.")
    if any(output.dtype != torch.float32 or not output.isfinite().all() for output in outputs):
        raise InputError("the module's outputs must be finite and float32. Check its weights and its last layer.")
    if not torch.allclose(outputs[-1], second[-1] if isinstance(second, tuple | list) else second, 1e-3, 1e-3):
        raise InputError(
            "the module gives other outputs each time for one image, so nothing could match it. Look for noise or "
            "state that eval mode leaves on, such as F.dropout without training=self.training."
        )
    return outputs


def _check_logits(logits: Tensor, classes: int) -> None:
    size = " x ".join(map(str, logits.shape))
    if logits.ndim != 3 or len(logits) != 1:
        hint = " For T x N x C, return logits.transpose(0, 1)." * (logits.ndim == 3)
        raise InputError(f"the module's last output is {size} for one image. {CONTRACT}.{hint}")
    if logits.shape[2] != classes:
        remedy = (
            "They seem to be N x C x T: return logits.transpose(1, 2)."
            if logits.shape[1] == classes
            else f"Give the {logits.shape[2] - 1} characters that follow the blank, which is class 0, as --alphabet."
        )
        raise InputError(
            f"the module's logits are {size}, so {logits.shape[2]} classes, but the alphabet and the blank make "
            f"{classes}. {remedy}"
        )
    if (logits >= 0).all() and torch.allclose(logits.sum(2), logits.new_ones(()), atol=1e-4):
        raise InputError("the module gives probabilities. Return the logits, from before its softmax.")


def _fingerprint(module: nn.Module, alphabet: str, geometry: Geometry) -> str:
    """Without the weights' names, so that renaming a class or a layer changes nothing."""
    digest = hashlib.sha256(json.dumps([alphabet, geometry.input_size]).encode())
    for tensor in module.state_dict().values():
        if isinstance(tensor, Tensor) and tensor.is_floating_point():
            digest.update(tensor.float().cpu().numpy().tobytes())
    return digest.hexdigest()


def describe(module: nn.Module, alphabet: str, input_size: str | None) -> Metadata:
    """Run the module once, to check its outputs and to learn their shapes."""
    size = parse_size(input_size) if input_size else LR_SIZE
    *sr, logits = _probe(module, size)
    _check_logits(logits, len(alphabet) + 1)
    if sr and (sr[0].ndim != 4 or sr[0].shape[:2] != (1, 3)):
        raise InputError(
            f"the module's `sr` is {' x '.join(map(str, sr[0].shape))} for one image, not 1 x 3 x H x W. Return its "
            "RGB channels, or the logits alone."
        )
    geometry = geometry_for(size, (sr[0].shape[2], sr[0].shape[3]) if sr else NO_SR, logits.shape[1])
    return Metadata(
        alphabet=alphabet,
        precision="fp32",
        pipeline_hash=_fingerprint(module, alphabet, geometry),
        input_range="unit",
        architecture=json.dumps({"module": type(module).__name__}),
        versions=json.dumps({"torch": torch.__version__}),
        **geometry.to_metadata(),
    )
