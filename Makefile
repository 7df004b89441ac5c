# Each target sets up its own virtual environment, with nvcc from NVIDIA's wheels.
# nvcc preprocesses with the host's compiler, so gcc needs its C++ part (the package g++).
# `make VENV= ...` uses $(PYTHON) as it is, on a machine that already has the dependencies.

PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= cuda,gpu,dev

ifeq ($(VENV),)
RUN := PYTHONPATH=src $(PYTHON)
READY :=
else
RUN := $(VENV)/bin/python
READY := $(VENV)/.ready
INSTALL := $(RUN) -m pip install --quiet --disable-pip-version-check --editable
endif

.PHONY: test lint test-gpu test-cuda-extra demo cuda-11 cuda-12 cuda-13.5 corpus check-corpus fuzz reference suite

# The tests start many processes, which would each compile the source where Python writes no bytecode.
test: lint
	$(RUN) -m compileall -q src
	$(RUN) -m pytest --numprocesses auto --dist worksteal

lint: $(READY)
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy
	$(if $(VENV),$(VENV)/bin/,PYTHONPATH=src )lint-imports

# Only files that hold a GPU test are collected, so the other tests' dependencies are not needed.
test-gpu: $(READY)
	$(RUN) -m pytest -m gpu $(shell grep -rl --include='test_*.py' 'mark\.gpu' tests)

# A program is built and run with the `cuda` extra and the host's compiler, and no other toolkit in reach.
test-cuda-extra: BARE := $(CURDIR)/build/cuda-extra
test-cuda-extra:
	$(PYTHON) -m venv --clear "$(BARE)"
	"$(BARE)/bin/python" -m pip install --quiet --disable-pip-version-check '.[cuda]'
	for program in gcc g++ as ld; do ln -s "$$(command -v $$program)" "$(BARE)/bin"; done
	env -i PATH="$(BARE)/bin" sassmith nvcc -O3 -arch=sm_90 tests/integrations/app.cu -o "$(BARE)/app"
	env -i "$(BARE)/app"

demo: $(READY)
	$(RUN) examples/tune_loops.py

# CUDA 12 dropped Kepler. Without these tools, the tests that need them for sm_35 to sm_62 skip.
cuda-11: build/cuda-11

build/cuda-11: | $(READY)
	tools/install_cuda_11.sh $@ $(if $(VENV),$(RUN),$(PYTHON))

# CUDA 13 dropped sm_70. Without these tools, the tests that compare with them on that target skip.
cuda-12: build/cuda-12

build/cuda-12:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge \
		cuda-nvcc-impl=12.9 cuda-nvdisasm=12.9 cuda-cuobjdump=12.9

# The newest toolkit, and the only one here that knows sm_107. Without it, the tests that compile with it skip.
cuda-13.5: build/cuda-13.5

build/cuda-13.5: | $(READY)
	$(RUN) -m pip install --quiet --disable-pip-version-check --target $@ nvidia-cuda-cccl==13.3.5.0.6 \
		$(foreach part,cuda-nvcc nvvm cuda-crt cuda-runtime cuda-nvdisasm cuda-cuobjdump,'nvidia-$(part)==13.5.*')

corpus: $(READY) cuda-11 cuda-13.5
	$(RUN) -m tools.corpus

check-corpus: corpus cuda-12
	$(RUN) -m tools.roundtrip
	$(RUN) -m tools.tables.agreement
	$(RUN) -m tools.check_corpus
	$(RUN) -m tools.equivalence
	$(RUN) -m tools.optimize_corpus --sample 10 --kernels 3

fuzz: $(READY)
	$(RUN) -m tools.fuzz --count 100000

reference: $(READY)
	$(RUN) -m tools.reference build/reference

suite: $(READY)
	$(if $(VENV),$(INSTALL) '.[benchmarks]')
	$(RUN) -m benchmarks.suite

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) '.[$(EXTRAS)]'
	touch $@
