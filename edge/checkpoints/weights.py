"""Put a file's weights into a network, or say why they do not fit."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from edge.errors import InputError

WRAPPERS = re.compile(r"(?:^|(?<=\.))(?:module\.|_orig_mod\.)+")  # DataParallel's and torch.compile's
MAX_DEPTH, MAX_WIDTH, MAX_VALUES = 64, 2048, 1 << 28
DEPTHS = ("layers", "blocks", "stages", "expansion", "stem_kernel")
VARIANT = "so it is a variant that cannot be loaded, or only part of a network"


def state_dict_in(content: Mapping[str, Any]) -> dict[str, Tensor]:
    """The weights, out of a trainer's envelope and without wrappers' prefixes."""
    for key in ("state_dict_G", "state_dict", "model_state_dict", "model"):
        if isinstance(content.get(key), Mapping):
            return state_dict_in(content[key])
    weights = {WRAPPERS.sub("", str(name)): value for name, value in content.items() if isinstance(value, Tensor)}
    # A Lightning module holds the network as an attribute, such as `model`.
    owners = {name.partition(".")[0] for name in weights}
    if len(owners) == 1 and all("." in name for name in weights):
        return state_dict_in({name.partition(".")[2]: value for name, value in weights.items()})
    return weights


@contextmanager
def reading_configuration(path: Path) -> Iterator[None]:
    """Put around the building of a network from stored settings, which may be anything."""
    try:
        yield
    except (
        AssertionError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
        ZeroDivisionError,
    ) as error:
        if unknown := re.search(r"unexpected keyword argument ('\w+')", str(error)):
            raise InputError(
                f"{path} has the setting {unknown[1]}, which is new to us. Upgrade estisr-edge."
            ) from error
        raise InputError(
            f"{path} has a configuration that no network fits ({error}). Store the model again, with edge.save."
        ) from error


def check_limits(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        limit = MAX_DEPTH if name in DEPTHS else MAX_WIDTH
        if not isinstance(value, str) and (torch.tensor(value) > limit).any():
            raise ValueError(f"{name} is over the limit of {limit}")


def _matched(
    state: Mapping[str, Tensor],
    weights: Mapping[str, Tensor],
    path: Path,
    rename: Callable[[str], str],
    dead: Sequence[str],
) -> dict[str, Tensor]:
    """The file's tensor for each of a network's, once all names and shapes are seen to fit."""
    # Older files lack the batch norms' counters, and inference never reads them.
    stored_names = {name: rename(name) for name in state if not name.endswith("num_batches_tracked")}
    for name, stored in stored_names.items():
        if not isinstance(value := weights.get(stored), Tensor):
            raise InputError(f"{path} lacks the weight {stored}, {VARIANT}.")
        if value.shape != state[name].shape:
            raise InputError(f"{path}: {stored} has the shape {list(value.shape)}, not {list(state[name].shape)}.")
    used, unused = set(stored_names.values()), re.compile("|".join([r".*num_batches_tracked", *dead]))
    if extra := [name for name in weights if name not in used and not unused.fullmatch(name)]:
        raise InputError(f"{path} has the weight {extra[0]}, which the standard network lacks: it is a variant.")
    if sum(tensor.numel() for tensor in state.values()) > MAX_VALUES:  # a small file can hold one value many times
        raise InputError(f"{path} is over the limit of {MAX_VALUES:,} weights.")
    for stored in used:
        if not weights[stored].float().isfinite().all():
            raise InputError(f"{path}: {stored} holds NaN or infinity. Use a checkpoint from before training diverged.")
    return {name: weights[stored] for name, stored in stored_names.items()}


class _WeightsWithoutMemory(TorchFunctionMode):
    """Layers get their weights from torch.empty. `torch.device("meta")` would do too, but takes a second to import."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.empty:
            return func(*args, **(kwargs or {}) | {"device": "meta"})
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"]
        return func(*args, **kwargs or {})


def build_with_weights[Network: nn.Module](
    build: Callable[[], Network],
    weights: Mapping[str, Tensor],
    path: Path,
    rename: Callable[[str], str] = str,
    dead: Sequence[str] = (),
) -> Network:
    """Build a network and load every weight of it. A file that lacks one, or has one more, is refused.

    Args:
        build: Makes the network. It is first called with weights that take no room, so that a misfit costs no memory.
        weights: The file's tensors.
        path: The file, for messages.
        rename: Gives the file's name for each of the network's weights.
        dead: Patterns for the file's weights that inference is known not to use.
    """
    with _WeightsWithoutMemory():
        outline = build()
    matched = _matched(outline.state_dict(), weights, path, rename, dead)
    network = build()
    network.load_state_dict(matched, strict=False)
    return network
