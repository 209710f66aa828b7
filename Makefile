PYTHON ?= python3
# What to ask pip for, unless PYTHON already has a PyTorch. By default, the ROCm, CUDA or CPU build for this machine.
TORCH ?=
PYTEST_ARGS ?=

BIN := .venv/bin
KERNELS = $(shell find src tests -name "*.hip" -o -name "*.h" -o -name "*.c" -o -name "*.cpp")

.PHONY: demo test lint format toolchains windows

demo: .venv/any3d
	$(BIN)/any3d run examples/recover.py -o out/recover.png

# The workers share the cores, so an idle thread must sleep and not spin.
test: .venv/dev
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto --maxprocesses 8 $(PYTEST_ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run -Werror $(KERNELS)
	$(BIN)/mypy

format: .venv/dev
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(KERNELS)

toolchains: .venv/any3d
	PYTHON=$(abspath $(BIN))/python .ci/install-toolchains

# Every command on Windows' Python, under Wine. It is too slow for CI.
windows: .venv/dev
	PYTHON=$(abspath $(BIN))/python .ci/install-wine
	ANY3D_WINE=1 $(BIN)/python -m pytest -q tests/windows $(PYTEST_ARGS)

# A PyTorch that is already installed is borrowed through a path file, and never replaced.
.venv/torch:
	$(PYTHON) -m venv .venv
	if site=$$($(PYTHON) -c 'import torch; print(torch.__path__[0] + "/..")' 2> /dev/null); then \
		echo "$$site" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/borrowed-torch.pth"; \
	elif [ -n "$(TORCH)" ]; then \
		$(BIN)/python -m pip install -q --no-compile $(TORCH); \
	else \
		PYTHONPATH=src $(BIN)/python -m any3d.installer.pytorch; \
	fi
	touch $@

.venv/any3d: .venv/torch pyproject.toml
	$(BIN)/python -m pip install -q --no-compile -e .
	touch $@

.venv/dev: .venv/any3d
	$(BIN)/python -m pip install -q --no-compile -e '.[dev]'
	touch $@
