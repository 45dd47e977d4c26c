PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
INSTALLED_WITHOUT_EXTRAS := .venv/installed-without-extras
# Else each of the many worker processes would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: validate test test-gpu nightly huge lint

validate: $(INSTALLED_WITHOUT_EXTRAS)  ## Check every built-in kernel on every device here.
	$(BIN)/kernelproof check $(ARGS)

test: $(INSTALLED)  ## The same checks through pytest, with the framework's own tests.
	$(BIN)/pytest -n auto $(ARGS)

test-gpu: $(INSTALLED)  ## The tests that need an NVIDIA GPU and a CUDA build of torch.
	$(BIN)/pytest tests/gpu $(ARGS)

nightly: $(INSTALLED)  ## The nightly tier, with its report in reports/.
	$(BIN)/kernelproof check --tier nightly --history reports $(ARGS)

huge: $(INSTALLED)  ## Tensors past 2^31 elements. It takes about 22 GB of memory.
	$(BIN)/pytest tests/huge
	$(BIN)/kernelproof check --tier huge $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	git ls-files -z '*.c' '*.cpp' '*.h' '*.cl' '*.cu' | xargs -0 $(BIN)/clang-format --dry-run --Werror

$(INSTALLED): EXTRAS := [dev]
$(INSTALLED) $(INSTALLED_WITHOUT_EXTRAS): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable '.$(EXTRAS)'
	touch $@
