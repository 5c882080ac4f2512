# Each target first installs what it needs and is missing: see scripts/setup.

BUILD ?= build
JOBS ?= $(shell nproc)
# An installed llama.cpp to use instead of the pinned one.
LLAMA_PREFIX ?=
# thread or address, to build everything with that sanitizer.
SANITIZER ?=
# The benchmarks or fuzz targets to run, by name. Empty means all.
PARTS ?=

export LLAMA_PREFIX
export TANDEM_BUILD := $(abspath $(BUILD))

PYTHON := $(CURDIR)/.deps/venv/bin/python
DEMO_PROGRAMS := tandem tandem-agent tandem-router tandem-worker
PROGRAMS := $(DEMO_PROGRAMS) tandem-generate tandem-operator

.PHONY: build demo test lint lint-all format image package bench fuzz clean configure test-tools
.NOTPARALLEL:

build: configure
	cmake --build "$(BUILD)" --parallel $(JOBS)

demo: configure
	cmake --build "$(BUILD)" --parallel $(JOBS) --target $(DEMO_PROGRAMS)
	@"$(PYTHON)" scripts/demo.py "$(BUILD)/bin/tandem" examples/cpu.yaml

test: test-tools build
	ctest --test-dir "$(BUILD)" --parallel $(JOBS) --output-on-failure --no-tests=error --progress
	"$(PYTHON)" -m pytest

lint: test-tools configure
	scripts/lint

lint-all: test-tools configure
	scripts/lint --all

format: test-tools
	scripts/lint --fix

image:
	@scripts/setup image
	@mkdir -p "$(BUILD)"
	scripts/build-image "$(BUILD)/image.tar"

package: configure
	@scripts/setup package
	cmake --build "$(BUILD)" --parallel $(JOBS) --target $(PROGRAMS)
	cpack --config "$(BUILD)/CPackConfig.cmake" -B "$(BUILD)/packages"
	.deps/kube/bin/helm package charts/tandem --destination "$(BUILD)/packages"

bench: test-tools build
	cd e2e && "$(PYTHON)" -m bench $(PARTS)

fuzz: test-tools build
	cd e2e && "$(PYTHON)" -m fuzz $(PARTS)

clean:
	rm -rf "$(BUILD)"

configure:
	@scripts/setup build
	@cmake -S . -B "$(BUILD)" -G Ninja --log-level=WARNING -DTANDEM_SANITIZER="$(SANITIZER)" \
	  -DLLAMA_PREFIX="$(or $(LLAMA_PREFIX),$(CURDIR)/.deps/llama)"

test-tools:
	@scripts/setup test
