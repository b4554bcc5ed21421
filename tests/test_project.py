"""The commands' shared manners, the layout, the docs and the wheel."""

import ast
import re
import shutil
import sysconfig

import pytest

from tests.helpers import ROOT, python, word_image

COMMANDS = ["converters", "android_bench"]
COMMANDS += [f"converters.{name}" for name in ("executorch", "coreml", "onnx", "diagnose")]
COMMANDS += [f"edge.{name}" for name in ("parity", "read", "evaluate", "bench", "train")]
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


def test_imports_run_one_way_and_nothing_imports_a_command():
    for package, allowed in ("edge", set()), ("converters", {"edge"}), ("android_bench", {"edge"}):
        for path in (ROOT / package).rglob("*.py"):
            for name in imports_of(path):
                assert name.split(".")[0] not in {"edge", "converters", "android_bench", "benchmarks"} - allowed - {
                    package
                }, path
                assert ".".join(name.split(".")[:2]) not in COMMANDS, path


def test_the_docs_name_only_real_options_and_pages(command):
    for page in DOCS:
        text = page.read_text()
        for name, rest in re.findall(r"python -m ((?:edge|converters|android_bench|benchmarks)[\w.]*)([^`\n#]*)", text):
            usage = command(name, "--help").out
            assert all(option in usage for option in re.findall(r"--[\w-]+", rest)), (page, name, rest)
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text)), page


def test_the_python_in_the_app_guide_runs(bundled, tmp_path):
    word_image("Coffee").save(tmp_path / "crop.png")
    shutil.copytree(bundled[".pte"].parent, tmp_path / "artifacts")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/apps.md").read_text(), re.DOTALL))
    done = python("-c", code, cwd=tmp_path)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["Coffee"] * 3, done.stderr


def test_a_built_wheel_holds_all_that_the_main_job_needs(tmp_path):
    """Installed outside the checkout, beside this environment's libraries to save their download."""
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "artifacts", "build", "runs", "*.egg-info"))
    assert python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source).returncode == 0
    shutil.rmtree(source)
    assert python("-m", "pip", "install", "--no-deps", "--target", environment, *tmp_path.glob("*.whl")).returncode == 0
    paths = f"{environment}:{sysconfig.get_path('purelib')}"
    for words in ["converters.executorch"], ["edge.parity", "--html", "report.html"]:
        done = python("-S", "-m", *words, cwd=tmp_path, PYTHONPATH=paths)  # -S: the editable install stays unseen
        assert done.returncode == 0, done.stderr
    assert (environment / "android_bench/runner/runner.cpp").is_file()
