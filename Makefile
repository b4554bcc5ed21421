PYTHON ?= python3
BIN := .venv/bin

.PHONY: artifacts test lint clean

artifacts: .venv/installed
	$(BIN)/python -m converters

# glibc would hand each large tensor's memory back to the kernel, and spend a third of the time faulting it in again.
test: export GLIBC_TUNABLES := glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824
test: lint
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# venv keeps an earlier interpreter's links, which may be why the last install did not finish.
.venv/installed: pyproject.toml
	test -e $@ || { rm -f $(BIN)/python*; $(PYTHON) -m venv .venv; }
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

clean:
	rm -rf artifacts build dist
