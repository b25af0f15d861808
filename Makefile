PYTHON ?= python3
STACK = nodetender
WAIT = --wait
UV := .tools/bin/uv
BIN := .venv/bin
PINS := infra/nodetender_cdk/lambda-requirements.txt
EXPORT_PINS := $(UV) export --quiet --frozen --only-group lambda --no-header --no-annotate
WITH_NODE := $(BIN)/python -m nodetender_cdk.with_node
CDK = $(WITH_NODE) node_modules/.bin/cdk $(if $(CLUSTER),-c "cluster=$(CLUSTER)") \
	$(if $(CONFIG),-c "config=$(CONFIG)") -c "stack=$(STACK)"
SETTINGS = $(if $(CLUSTER),--cluster "$(CLUSTER)") $(if $(CONFIG),--config "$(CONFIG)")

.PHONY: install check format pins schema test test-fast test-deploy demo bench soak deploy cdk linux

install: .venv/installed

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv==0.14.0

.venv/installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --locked --compile-bytecode --python .tools/bin/python
	@touch $@

check: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(EXPORT_PINS) | diff $(PINS) - || { echo 'The Lambda pins differ from uv.lock. Run `make pins`.'; exit 1; }

format: install
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

pins: install
	$(EXPORT_PINS) > $(PINS)

schema: install
	$(BIN)/python -c 'import json; from nodetender.settings import Settings; \
		print(json.dumps(Settings.model_json_schema(), indent=2))' > docs/nodetender.schema.json

test: linux install
	$(BIN)/pytest

test-fast: install
	$(BIN)/pytest tests/unit

test-deploy: linux install node_modules/.bin/cdk
	$(BIN)/pytest tests/infra/deploys.py

demo: linux install
	@$(BIN)/nodetender demo

bench: linux install
	$(BIN)/python -m tests.bench $(ONLY)

soak: linux install
	NODETENDER_EXAMPLES=2000 $(BIN)/pytest --timeout=0 $$(grep -l EXAMPLES tests/unit/test_*.py)
	$(BIN)/python -m tests.soak

node_modules/.bin/cdk: package.json package-lock.json | .venv/installed
	$(WITH_NODE) npm ci --loglevel=error --no-audit --no-fund --no-update-notifier --ignore-scripts
	@touch $@

# Nothing changes before the preflight passes. The RBAC comes next, so that the functions are never refused.
deploy: install node_modules/.bin/cdk
	$(if $(filter --profile% --region% stack=% cluster=% config=%,$(ARGS)),$(error \
		ARGS reaches only CDK, not the checks. Use AWS_PROFILE, AWS_REGION, STACK, CLUSTER or CONFIG))
	$(BIN)/nodetender preflight $(SETTINGS) --stack "$(STACK)" $(if $(filter 1,$(YES)),--yes)
	$(BIN)/nodetender grant $(SETTINGS)
	$(CDK) deploy $(ARGS)
	$(BIN)/nodetender doctor --stack "$(STACK)" $(WAIT)

# Any other CDK command, as in `make cdk CLUSTER=prod ARGS=bootstrap`.
cdk: install node_modules/.bin/cdk
	$(CDK) $(ARGS)

linux:
	@[ "$$(uname -sm)" = "Linux x86_64" ] || { \
		echo 'This needs x86-64 Linux: use a VM or container of that kind, or run `make test-fast` here.'; exit 1; }
