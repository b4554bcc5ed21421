"""The commands that a newcomer types, and the output that the manual promises."""

import re
import shlex
import shutil

import pytest

from tests.helpers import ROOT, python

# CI itself runs `make test`, and the fixture `bundled` is what `make` runs.
SETTING_UP = ("make", "make test", "source .venv/bin/activate")


@pytest.fixture
def checkout(bundled, tmp_path):
    shutil.copytree(bundled[".pte"].parent, tmp_path / "artifacts")
    shutil.copytree(ROOT / "docs/samples", tmp_path / "docs/samples")
    return tmp_path


def without_confidences(text):
    return re.sub(r"\t[01]\.\d+$", "", text, flags=re.MULTILINE)


@pytest.mark.parametrize("page", ["README.md", "docs/quickstart.md"])
def test_the_commands_run_and_print_what_the_page_shows(command, checkout, page):
    printed, shown = "", 0
    for kind, block in re.findall(r"```(sh|text)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if kind == "text":
            assert without_confidences(block) in without_confidences(printed)
            shown += 1
            continue
        for words in (shlex.split(line, comments=True) for line in block.splitlines()):
            if " ".join(words) not in SETTING_UP:
                result = command(*words[2:])
                assert (words[:2], result.status) == (["python", "-m"], 0), result.err
                printed = result.out
    assert shown


def test_the_example_of_the_python_interface_runs(checkout):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    done = python("-c", code, cwd=checkout)
    assert (done.returncode, "parity: passed" in done.stdout) == (0, True), done.stderr
