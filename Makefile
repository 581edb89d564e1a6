BIN := .venv/bin

.PHONY: serve demo test lint pins setup setup-dev

serve: setup  ## The whole service on this machine. Flags go in ARGS: make serve ARGS="--model digits"
	exec $(BIN)/hibiki serve $(ARGS)

demo: setup  ## Send a bundled clip through the service, on the digits model
	HIBIKI_LOG_LEVEL=warning $(BIN)/python scripts/demo.py

test: setup-dev
	scripts/test $(BIN)/pytest $(ARGS)

lint: setup-dev node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	npm run --silent lint

pins:  ## Bring constraints.txt into line with pyproject.toml. ARGS=--upgrade moves every pin
	@scripts/pin $(ARGS)

setup:
	@scripts/setup

setup-dev:
	@scripts/setup --requirements pyproject.toml --extra eval --group dev

node_modules: package-lock.json
	npm ci --no-audit --no-fund
