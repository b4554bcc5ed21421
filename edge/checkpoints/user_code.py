"""Import the code that `--module` names, and say where in it an error arose."""

import importlib
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from torch import nn

from edge.errors import InputError

FORMS = "FILE.py:NAME or package.module:NAME"
OUR_FOLDERS = [Path(__file__).parents[2] / name for name in ("edge", "converters")]
LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")]


def _users_line(error: BaseException) -> str:
    """The innermost line of their own code or, if they have installed it, of any package but torch."""

    def outside(folders: list[Path]) -> list[traceback.FrameSummary]:
        frames = traceback.extract_tb(error.__traceback__)
        real = [frame for frame in frames if Path(frame.filename).is_file()]
        return [frame for frame in real if not any(map(Path(frame.filename).is_relative_to, folders))]

    installed = [
        frame
        for frame in outside([*OUR_FOLDERS, LIBRARY_FOLDERS[1] / "torch"])
        if Path(frame.filename).is_relative_to(LIBRARY_FOLDERS[1])
    ]
    frames = outside(OUR_FOLDERS + LIBRARY_FOLDERS) or installed
    return f" at {frames[-1].filename}:{frames[-1].lineno}, `{frames[-1].line}`" if frames else ""


@contextmanager
def blaming_user_code(problem: str, remedy: str) -> Iterator[None]:
    """Put around a call of the user's code, which may raise anything, or parse our command line and exit."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        traceback.print_exception(error)  # to stderr, which only --verbose shows
        cause = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0][:200]}"
        raise InputError(f"the module {problem}{_users_line(error)} ({cause}). {remedy}") from error


def _import_file(path: Path) -> ModuleType:
    """As Python runs a script, so that it finds its neighbours; in a package, as a member of that."""
    path, names = path.resolve(), [path.stem]
    folder = path.parent
    while (folder / "__init__.py").is_file():
        names, folder = [folder.name, *names], folder.parent
    sys.path[:0] = [str(folder)]
    sys.path.append(str(path.parent))
    if len(names) > 1:
        importlib.import_module(".".join(names[:-1]))
    # Its own name may belong to another module, as with `test.py` or `model.py`.
    name = ".".join([*names[:-1], f"_users_{names[-1].replace('.', '_')}"])
    loader = SourceFileLoader(name, str(path))
    specification = spec_from_loader(name, loader)
    assert specification
    sys.modules[name] = module = module_from_spec(specification)
    loader.exec_module(module)
    return module


def build_module(reference: str) -> nn.Module:
    """`reference` is FILE.py:NAME or package.module:NAME, where NAME takes no arguments and gives the module."""
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"--module takes {FORMS}, not {reference!r}.")
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(f"the module's file {place} does not exist. Check the path.")
    with blaming_user_code(f"{place} cannot be imported", f"Check that Python can import it here, as {FORMS}."):
        code = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    if not callable(build := getattr(code, name, None)) or isinstance(build, nn.Module):
        raise InputError(f"{place} has no class or function {name}. Name one that gives your nn.Module.")
    with blaming_user_code("cannot be built", f"{name} must take no arguments: write a function that passes them."):
        module = build()
    if not isinstance(module, nn.Module):
        raise InputError(f"{reference} gives a {type(module).__name__}. It must give a torch.nn.Module.")
    return module
