PYTHON_VERSION := $(shell cat .python-version)
VENV_VERSION := $(shell .venv/bin/python -c \
	'import sysconfig; print(sysconfig.get_python_version())' 2>/dev/null)
# `make run INSTALL_CUDA=` skips the CUDA libraries.
INSTALL_CUDA ?= $(shell nvidia-smi --list-gpus >/dev/null 2>&1 && echo yes)
# `make test MARKERS=` also runs the slow tests.
MARKERS ?= not slow
PIP_INSTALL := .venv/bin/python -m pip install --quiet --no-deps
COMPILE_PINS := uv pip compile pyproject.toml --quiet --universal --no-header --no-annotate \
	--python-version $(PYTHON_VERSION)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test lint install pins

run: install $(if $(INSTALL_CUDA),.venv/cuda-installed)
	test -e .git || .venv/bin/dvc config --local core.no_scm true
	.venv/bin/dvc repro

test: install
	env -u PYTHONDONTWRITEBYTECODE .venv/bin/pytest --numprocesses 2 --dist loadfile -m "$(MARKERS)"

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

install: .venv/installed

# A .venv of another Python version, or whose interpreter is gone, is rebuilt.
ifneq ($(VENV_VERSION),$(PYTHON_VERSION))
.PHONY: .venv/pyvenv.cfg
BASE_PYTHON := $(shell PYTHON="$(PYTHON)" sh scripts/find_python.sh $(PYTHON_VERSION))
endif

.venv/pyvenv.cfg:
	$(if $(BASE_PYTHON),,$(error Install Python $(PYTHON_VERSION) with its venv module, for example \
		with `uv python install $(PYTHON_VERSION)`, or set PYTHON to its path))
	rm -rf .venv
	"$(BASE_PYTHON)" -m venv --without-pip .venv

# Bytecode is compiled on all cores. Some packages hold files that are no valid Python 3.
.venv/installed: .venv/pyvenv.cfg requirements.txt pyproject.toml
	.venv/bin/python -m ensurepip --default-pip >/dev/null
	$(PIP_INSTALL) --no-compile --requirement requirements.txt
	.venv/bin/python -W ignore -m compileall -qq -j 0 -x '/(tests?|rllib|examples)/' .venv/lib || true
	$(PIP_INSTALL) --editable .
	touch $@

.venv/cuda-installed: .venv/installed requirements-gpu.txt
	@echo "Found an NVIDIA driver. Installing TensorFlow's CUDA libraries, about 3 GB to download."
	$(PIP_INSTALL) --requirement requirements-gpu.txt
	touch $@

# Needs uv. Moves every library to its latest release within the bounds of pyproject.toml.
pins:
	$(COMPILE_PINS) --upgrade --extra dev --extra export --extra ray --output-file requirements.txt
	$(COMPILE_PINS) --extra gpu --constraints requirements.txt \
		| grep -vxFf requirements.txt > requirements-gpu.txt
