PYTHON ?= python3
# What to ask pip for, unless PYTHON already has a PyTorch. By default, the ROCm, CUDA or CPU build for this machine.
TORCH ?=
PYTEST_ARGS ?=

BIN := .venv/bin
KERNELS = $(shell find src tests -name "*.hip" -o -name "*.h" -o -name "*.c" -o -name "*.cpp")

PYTEST = -m pytest -q -n auto --maxprocesses 8
# The workers share the cores, so an idle thread must sleep and not spin.
test matrix hipcc emulated: export OMP_WAIT_POLICY = passive

.PHONY: demo test lint format docs toolchains matrix hipcc emulated windows

demo: .venv/any3d
	$(BIN)/python examples/recover.py -o out/recover.png

test: .venv/dev
	$(BIN)/python $(PYTEST) $(PYTEST_ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@$(BIN)/clang-format --dry-run -Werror $(KERNELS)
	$(BIN)/mypy

format: .venv/dev
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(KERNELS)

docs: .venv/any3d
	$(BIN)/python docs/write_api.py

toolchains: .venv/any3d
	PYTHON=$(abspath $(BIN))/python .ci/install-toolchains

# The slow tiers, which `make test` leaves out. One is noted as passed only if its compiler was there to run it.
matrix hipcc: .venv/dev toolchains
	$(BIN)/python $(PYTEST) -m "$@ and not emulated" $(PYTEST_ARGS)
	if [ -d .toolchains/$(if $(filter hipcc,$@),hipcc,rocm7) ] && [ -z "$(PYTEST_ARGS)" ]; then $(BIN)/python .ci/tiers $@; fi
hipcc: export WITH_HIPCC = 1

# The self-checks as machine code for one wave32 and one wave64 target.
emulated: .venv/dev toolchains
	@test -d "$(ANY3D_EMULATOR)/tinygrad" || { echo "Set ANY3D_EMULATOR to the emulator's checkout; see docs/hardware.md"; exit 1; }
	$(MAKE) -j2 --output-sync emulated-gfx1201 emulated-gfx942

emulated-%:
	CC=clang-19 $(BIN)/python tests/amd/toolchains.py rocm7+triton -m pytest -q -m emulated -k $* \
		tests/test_checks.py tests/test_deterministic.py $(PYTEST_ARGS)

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
