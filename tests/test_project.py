"""The commands' shared manners, the layout, the docs and the wheel."""

import ast
import re
import shutil
import sysconfig
from importlib.metadata import version

import pytest

from tests.helpers import ROOT, python, word_image

COMMANDS = ["converters", "android_bench"]
COMMANDS += [f"converters.{name}" for name in ("executorch", "coreml", "onnx", "diagnose")]
COMMANDS += [f"edge.{name}" for name in ("parity", "read", "evaluate", "bench", "train")]
COMMANDS += ["android_bench.pack", "apps.web"]
THIN_COMMANDS = COMMANDS[2:5]
PACKAGES = ("edge", "converters", "android_bench", "apps", "benchmarks", "recipes")
DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_imports_nothing_slow(name):
    done = python("-X", "importtime", "-m", name, "--help")
    assert done.returncode == 0
    assert f"\n  python -m {name}" in done.stdout
    assert not re.search(r"\| +(torch|numpy|rich)$", done.stderr, re.MULTILINE)


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules_under(folder):
    """Each source file with the names that it imports from this project."""
    for path in (ROOT / folder).rglob("*.py"):
        ours = [name for name in imports_of(path) if name.split(".")[0] in PACKAGES]
        yield path, [tuple(name.split(".")) for name in ours]


GROUND_FLOOR = {path.stem for path in (ROOT / "edge").glob("*.py")}
# The folders of `edge` that each may import, beside the ground floor.
MAY_IMPORT = {
    "models": set(),
    "ui": {"data", "checkpoints"},  # for pictures on pages, and the types of options
    "data": {"ui"},
    "checkpoints": {"ui", "data", "models"},
    "runtimes": {"ui", "data", "models", "checkpoints"},
    "read": {"ui", "data", "runtimes"},
    "evaluate": {"ui", "data", "runtimes", "read"},
    "parity": {"ui", "data", "checkpoints", "runtimes"},
    "bench": {"ui", "data", "runtimes", "parity"},
    "train": {"ui", "data", "models", "checkpoints", "runtimes", "read", "evaluate", "parity"},
}


def test_edge_has_a_small_ground_floor_that_imports_no_folder():
    assert len(GROUND_FLOOR) <= 9
    assert {path.parent.name for path in (ROOT / "edge").glob("*/__init__.py")} == set(MAY_IMPORT)
    for path, imports in modules_under("edge"):
        if path.parent.name == "edge" and path.stem != "__init__":
            assert {name[1] for name in imports} <= GROUND_FLOOR, path


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_edges_folders_import_only_those_below_them(folder):
    for path, imports in modules_under(f"edge/{folder}"):
        assert {name[1] for name in imports} <= GROUND_FLOOR | MAY_IMPORT[folder] | {folder}, path


@pytest.mark.parametrize("package", ["edge", "converters", "android_bench", "apps"])
def test_packages_import_only_edge_and_nothing_imports_a_command(package):
    for path, imports in modules_under(package):
        assert {name[0] for name in imports} <= {package, "edge"}, path
        assert not [name for name in imports if "__main__" in name or ".".join(name[:2]) in THIN_COMMANDS], path


def test_private_names_of_executorch_stay_in_two_files_that_fit_its_version():
    users = {
        path.relative_to(ROOT).as_posix()
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        if any(name.startswith("executorch") and "._" in name for name in imports_of(path))
    }
    assert users == {"edge/runtimes/executorch_internals.py", "converters/targets/executorch/internals.py"}
    assert version("executorch").startswith("1.7.0"), (
        f"{' and '.join(sorted(users))} use private names of ExecuTorch 1.7.0. Check each against the new version, "
        "and whether converters/targets/executorch/weight_cache.py is still needed."
    )


def test_the_other_private_names_fit_their_versions():
    assert version("torch").startswith("2.16."), "docs/architecture.md lists the private names of torch that we use"
    assert version("coremltools") == "9.1.dev1", "edge/runtimes/mil.py uses coremltools' internal program loader"


def test_the_docs_name_only_real_options_and_pages(command):
    for page in DOCS:
        text = page.read_text()
        for name, rest in re.findall(
            r"python -m ((?:edge|converters|android_bench|apps|benchmarks)[\w.]*)([^`\n#]*)", text
        ):
            usage = command(name, "--help").out
            assert all(option in usage for option in re.findall(r"--[\w-]+", rest)), (page, name, rest)
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text)), page


@pytest.mark.parametrize("text", ["Coffee", "4817263590482716Hotel"])
def test_the_python_in_the_app_guide_reads_as_the_reader_does(bundled, tmp_path, text):
    word_image(text).save(tmp_path / "crop.png")
    shutil.copytree(bundled[".pte"].parent, tmp_path / "artifacts")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/apps.md").read_text(), re.DOTALL))
    done = python("-c", code, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    texts, confidences = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert (texts, float(confidences[2])) == ((text,) * 3, pytest.approx(float(confidences[0]), abs=1e-6))


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("[!.]*.*") if path.suffix != ".pyc"}


def test_a_built_wheel_holds_all_that_the_main_job_needs(tmp_path):
    """Installed outside the checkout, beside this environment's libraries to save their download."""
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "artifacts", "build", "runs", "*.egg-info"))
    assert python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source).returncode == 0
    shutil.rmtree(source)
    assert python("-m", "pip", "install", "--no-deps", "--target", environment, *tmp_path.glob("*.whl")).returncode == 0
    paths = f"{environment}:{sysconfig.get_path('purelib')}"
    for words in ["converters.onnx", "--precision", "fp32"], ["edge.parity", "--html", "report.html"]:
        done = python("-S", "-m", *words, cwd=tmp_path, PYTHONPATH=paths)  # -S: the editable install stays unseen
        assert done.returncode == 0, done.stderr
    for package in "edge", "converters", "android_bench":
        assert files_under(environment / package) == files_under(ROOT / package)
