# Each target does its own set-up, given Python 3.11 or later. CONTRIBUTING.md has the details.
PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
IMAGE ?= localhost/kustos:dev
# Cluster tests mostly wait, so there is one worker more than cores. Each has a control plane of its own.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(8, os.cpu_count() + 1))')

# The tests start Python hundreds of times, and each start would compile kustos anew.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check --constraint $(CONSTRAINTS) --editable
PYTEST := env PATH="$(BIN):$(CURDIR)/.tools/bin:$$PATH" "$(BIN)/python" -m pytest

.PHONY: demo test test-quick test-lowest image test-image lint format programs constraints clean

# With no terminal, nobody could press Ctrl-C, so it ends by itself.
demo: $(VENV)/.installed
	@"$(BIN)/kustos" demo $(ARGS) $$(test -t 0 || echo --once)

test: programs
	$(PYTEST) --numprocesses=$(WORKERS) --dist=worksteal $(ARGS)

# PATH has nothing but Python, so a test that lacks its mark `programs` fails here on every machine.
test-quick: $(VENV)/.installed-dev
	env PATH="$(BIN)" "$(BIN)/python" -m pytest --numprocesses=$(WORKERS) --dist=worksteal -m "not programs" \
	  tests/unit $(ARGS)

test-lowest: .tools/lowest.txt
	@$(MAKE) --no-print-directory test VENV=.tools/lowest CONSTRAINTS=$<

image:
	@sh .ci/system-packages image
	tools/build-image $(IMAGE) $(BUILD_ARGS)

# Docker's containers use its daemon's network, so only podman's can follow the tests into one of their own.
test-image: image programs
	KUSTOS_TEST_IMAGE=$(IMAGE) $$(test "$$(tools/container-engine name)" = podman && echo .ci/offline) \
	  $(PYTEST) tests/image $(ARGS)

lint: $(VENV)/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

format: $(VENV)/.installed-dev
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .

programs: $(VENV)/.installed-dev
	@sh .ci/system-packages
	"$(BIN)/python" -m tests.support.programs .tools/bin

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .tools/resolve
	.tools/resolve/bin/python -m pip install --quiet --editable '.[dev]'
	{ echo '# Written by `make constraints`.'; .tools/resolve/bin/python -m pip freeze --exclude-editable; } > constraints.txt
	rm -rf .tools/resolve

clean:
	rm -rf $(VENV) .tools dist .hypothesis .*_cache

.tools/lowest.txt: pyproject.toml
	@mkdir -p $(@D)
	$(PYTHON) tools/lowest_versions.py > $@

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("kustos needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(CONSTRAINTS) | $(VENV)/bin/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml $(CONSTRAINTS) | $(VENV)/bin/pip
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.installed
