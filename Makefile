PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data
BUDGET ?= 10

.PHONY: demo test lint bench bench-quality bench-honesty

demo: .venv/.base
	$(BIN)/fivefold fit src/fivefold/data/penguins.csv --target species --budget 5 \
		--out penguins.ff --report penguins.html

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/speed.py

bench-quality: .venv/.bench
	$(BIN)/python benchmarks/quality.py $(DATA) --budget $(BUDGET)

bench-honesty: .venv/.base
	$(BIN)/python benchmarks/honesty.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
