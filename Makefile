PYTHON ?= python3
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH):$(CURDIR)/.tools/bin
BIN := .venv/bin
INSTALLED := .venv/installed
TAG ?= $(shell sed -n 's/^appVersion: //p' helm/endcap/Chart.yaml)

define image
docker build $(if $(REGISTRY),--push --tag $(REGISTRY)/,--tag )endcap-$(1):$(TAG) --file services/$(2) .

endef

.PHONY: demo test test-cluster quick lint format stubs lock install images

demo: $(INSTALLED)  ## The whole loop on real data
	$(BIN)/python tools/programs.py valkey-server
	$(BIN)/endcap demo

test: install  ## Every test that runs no pods, against real servers
	$(BIN)/pytest -m "not cluster"

test-cluster: install  ## The chart's pods, Spark executors and Prometheus, on a real Kubernetes API
	$(BIN)/pytest -m cluster

quick: install  ## The tests that start no deployment
	$(BIN)/pytest -m "not slow and not cluster"

lint: $(INSTALLED)  ## Style, types, import layers, protos, Dockerfiles and stub drift
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos
	$(BIN)/hadolint --ignore DL3008 services/Dockerfile services/*/*Dockerfile
	$(BIN)/python tools/stubs.py --check

format: $(INSTALLED)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

stubs: $(INSTALLED)  ## Regenerate src/endcap/v1 from protos/
	$(BIN)/python tools/stubs.py

images:  ## Build them all with Docker. To push them too: make images REGISTRY=HOST/PATH
	docker build --tag endcap-base --file services/Dockerfile .
	$(foreach name,$(notdir $(patsubst %/Dockerfile,%,$(wildcard services/*/Dockerfile))),$(call image,$(name),$(name)/Dockerfile))
	$(call image,spark,trainer/spark.Dockerfile)

lock: $(BIN)/uv  ## Bring requirements.lock up to date with pyproject.toml
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-annotate --custom-compile-command "make lock" pyproject.toml -o requirements.lock

install: $(INSTALLED)  ## The virtual environment, and the programs that the tests run
	$(BIN)/python tools/programs.py
	test -d examples/node/node_modules || npm ci --silent --prefix examples/node

$(INSTALLED): requirements.lock pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode -r requirements.lock -e .
	touch $@

$(BIN)/uv:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Endcap needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
