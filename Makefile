PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo

.PHONY: demo test lint

# The demo's output is its results alone, which fit one screen.
.SILENT: demo .venv/installed-gym

demo: .venv/installed-gym
	mkdir -p $(DEMO)
	$(BIN)/trajcode model Taxi-v4 --policy epsilon-greedy:0.1 -f -o $(DEMO)/taxi.npz > /dev/null
	$(BIN)/trajcode simulate $(DEMO)/taxi.npz --steps 1000000 --seed 0 -f -o $(DEMO)/run.csv --json > /dev/null
	$(BIN)/trajcode encode $(DEMO)/run.csv --model $(DEMO)/taxi.npz --detach -f
	$(BIN)/trajcode decode $(DEMO)/run.csv.trj --model $(DEMO)/taxi.npz -f -o $(DEMO)/back.csv --json > /dev/null
	cmp $(DEMO)/run.csv $(DEMO)/back.csv && echo "The decoded file equals the original."
	$(BIN)/trajcode verify $(DEMO)/taxi.npz $(DEMO)/run.csv

test: .venv/installed-dev
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
