PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed-$(PYTHON_VERSION)

.PHONY: artifacts test lint clean

artifacts: $(INSTALLED)
	$(BIN)/python -m converters

# glibc would hand each large tensor's memory back to the kernel, and spend a third of the time faulting it in again.
test: export GLIBC_TUNABLES := glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824
test: lint
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# venv would keep an earlier interpreter's links.
$(INSTALLED): pyproject.toml
	test -e $@ || { rm -f $(BIN)/python*; $(PYTHON) -m venv .venv; }
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(INSTALLED)-dev: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

clean:
	rm -rf artifacts build dist
