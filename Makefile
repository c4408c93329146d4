PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run test test-oldest lint schema rules test-local-model test-agents test-browser eval soak soak-replicas fuzz bench

run: .venv/installed
	@$(BIN)/gateway serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

# A quick part of the tests, with each dependency at the lowest version that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv .cache/oldest
	$(PYTHON) -m tests.support.lower_bounds > .cache/oldest/constraints.txt
	.cache/oldest/bin/python -m pip install --quiet -c .cache/oldest/constraints.txt -e '.[dev]'
	.cache/oldest/bin/python -m pytest -q tests/store tests/upstream tests/pipeline tests/config/test_load.py \
		tests/reconcile/reply/test_schemas.py tests/proxy/test_conversations.py tests/proxy/test_transcripts.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: .venv/installed
	$(BIN)/python -m gateway.config.json_schema > docs/config.schema.json

# The Prometheus Operator takes the alerts only inside a resource of its own.
rules:
	{ printf '%s\n' '# Written by `make rules` from deploy/prometheus/alerts.yml.' \
		'apiVersion: monitoring.coreos.com/v1' 'kind: PrometheusRule' 'metadata:' '  name: gateway' 'spec:'; \
		sed 's/^./  &/' deploy/prometheus/alerts.yml; } > deploy/kubernetes/prometheus-operator/rules.yaml

# The rest take minutes or download programs, and keep what they install in .cache/.

test-local-model: .venv/installed-dev
	$(BIN)/python -m tests.local_model.install
	$(BIN)/python -m tests.eval.install
	$(BIN)/python -m tests.support.offline $(BIN)/python -m pytest -q -s tests/local_model $(ARGS)

test-agents: .venv/installed-dev
	$(BIN)/python -m tests.agents.install
	$(BIN)/python -m tests.support.offline $(BIN)/python -m pytest -v tests/agents $(ARGS)

test-browser: .venv/installed-dev
	$(INSTALL) playwright
	$(BIN)/python -m tests.support.offline $(BIN)/python -m pytest -q tests/browser $(ARGS)

eval: .venv/installed-dev
	$(BIN)/python -m tests.eval.install
	$(BIN)/python -m tests.support.offline $(BIN)/python -m tests.eval.run $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak.run $(ARGS)

soak-replicas: .venv/installed-dev
	$(BIN)/python -m tests.soak.replicas $(ARGS)

fuzz: .venv/installed-dev
	$(INSTALL) atheris
	$(BIN)/python -m tests.fuzz.run $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m tests.bench.peers $(PEERS)
	$(BIN)/python -m tests.support.offline $(BIN)/python -m tests.bench.run $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed
