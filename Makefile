PYTHON ?= python3
MICROMAMBA ?= micromamba
BIN := .venv/bin
LOWEST := .venv-lowest
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
SPEED ?= $(if $(GUI),1,10)
DEMO_POLICY := out/demo/policy.onnx
NOW := $(shell date +%Y%m%d-%H%M%S)

# One thread a test process: the tests already run side by side.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest

# Sets $verb to fly or, where ROS 2 is not to be had, to rehearse.
FLY_OR_REHEARSE = verb="fly --speed $(SPEED)"; $(BIN)/python -c "import rclpy" 2>/dev/null || { verb=rehearse; \
	echo "rclpy is not available here, so this is a rehearsal: the same flight code in one process, without ROS 2."; }

.PHONY: help install demo demo-gazebo test test-gazebo test-sitl test-slow test-lowest lint bench

help: ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

install: .venv/.installed ## Install Covey into .venv

demo: $(DEMO_POLICY) ## Train a coverage policy and fly it with four vehicles
	@$(FLY_OR_REHEARSE); $(BIN)/covey $$verb $(DEMO_POLICY) --out out/flight-$(NOW)

demo-gazebo: $(DEMO_POLICY) .gazebo/.installed ## Fly it in Gazebo physics; GUI=1 opens the window
	@$(FLY_OR_REHEARSE); $(BIN)/covey $$verb $(DEMO_POLICY) --out out/gazebo-$(NOW) --physics gazebo $(if $(GUI),--gui)

test: .venv/.developing ## Run the tests
	$(PYTEST) --numprocesses auto --maxprocesses 4 --dist worksteal

test-gazebo: .venv/.developing .gazebo/.installed ## Run the tests that need Gazebo
	$(PYTEST) -m "gazebo and not sitl"

test-sitl: .venv/.developing ## Fly real PX4 through real ros2 launch
	$(BIN)/covey doctor px4 px4-gazebo ros2
	$(PYTEST) -m sitl $(foreach endpoint,$(CONNECT),--connect $(endpoint))

test-slow: .venv/.developing ## Run the tests that take minutes
	$(PYTEST) -m "slow and not gazebo and not sitl"

test-lowest: $(LOWEST)/.installed ## Evaluate and rehearse on the oldest dependencies that Covey allows
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python -m pytest tests/install

lint: .venv/.developing ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.developing ## Time Covey beside its peers; ROWS=--list names the rows
	$(BIN)/python -m benchmarks $(ROWS)

$(DEMO_POLICY): | .venv/.installed
	$(BIN)/covey train coverage --out $(@D) --resume

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Covey needs Python 3.11 or newer: make PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable '.[train]'
	$(BIN)/python -c "import rclpy" 2>/dev/null || $(PIP) --editable '.[ros]' || echo "ROS 2's wheels do not install here."
	@touch $@

.venv/.developing: .venv/.installed
	$(PIP) --editable '.[train,cluster,dev]'
	@touch $@

# uv reads the lower bounds from pyproject.toml. The test tools have none, so they come afterwards.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable .
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) hypothesis pytest pytest-timeout
	@touch $@

.gazebo/.installed: environment.yml
	@command -v $(MICROMAMBA) >/dev/null || { echo "Gazebo is installed with micromamba: see https://mamba.readthedocs.io" >&2; exit 2; }
	$(MICROMAMBA) $(if $(wildcard .gazebo/conda-meta),install,create) --yes --quiet --prefix $(CURDIR)/.gazebo --file environment.yml
	@touch $@
