PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
RUN ?= runs/latest

# With no DATASET, SYSTEM or CONFIG, `eval` judges every set of memsys/cli/suite.py.
CHOSEN := $(DATASET)$(SYSTEM)$(CONFIG)
DATASET ?= stories
CONFIG ?= default
PEERS ?= mem0 langgraph holographic hindsight openviking
CHOICES = --dataset "$(DATASET)" --config "$(CONFIG)"

.PHONY: help install eval tune leaderboard results readme bench test lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

install: $(INSTALLED) ## Create .venv with the pinned versions

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dask,dev,honcho,supermemory]"
	touch $@

eval: $(INSTALLED) ## Measure, then gate; takes DATASET, SYSTEM, CONFIG and RUN
ifeq ($(CHOSEN),)
	$(BIN)/python -m memsys.cli.suite "$(RUN)"
else
	$(BIN)/memsys eval $(CHOICES) $(if $(SYSTEM),--system "$(SYSTEM)",--workers auto) --out "$(RUN)"
	$(BIN)/memsys gate "$(RUN)"
endif

tune: $(INSTALLED) ## Search for a better config; takes DATASET, CONFIG and TRIALS
	$(BIN)/memsys tune $(CHOICES) $(if $(TRIALS),--trials "$(TRIALS)")

leaderboard: $(INSTALLED) ## Install the local peers and compare all systems; takes hours
	for peer in $(PEERS); do $(BIN)/memsys systems install $$peer || exit; done
	$(BIN)/memsys leaderboard
	$(BIN)/python -m reporting.readme

results: $(INSTALLED) ## Measure the engine against its targets, reusing the leaderboard's runs; takes ONLY
	$(BIN)/python -m reporting.results $(if $(ONLY),--only $(ONLY))
	$(BIN)/python -m reporting.readme

readme: $(INSTALLED) ## Copy the reports' figures into the README
	$(BIN)/python -m reporting.readme

bench: $(INSTALLED) ## Measure speed beside the peers (about 20 minutes); takes ONLY, DATABASE and AGAINST
	for peer in $(PEERS); do $(BIN)/memsys systems install $$peer || exit; done
	@env -u OMP_NUM_THREADS -u OPENBLAS_NUM_THREADS $(BIN)/python -m benchmarks --peers $(PEERS) \
		$(if $(ONLY),--only $(ONLY)) $(if $(DATABASE),--database "$(DATABASE)") $(if $(AGAINST),--against "$(AGAINST)")

test: $(INSTALLED) ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(INSTALLED) ## Check style, types, the direction of imports and the README's figures
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m reporting.readme --check
