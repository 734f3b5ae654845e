# Everything is installed in a virtual environment of its own, which needs Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# Without isolation, pip compiles only what changed since the last time.
INSTALL := $(PIP) install --no-build-isolation
RUNTIMES = $(foreach name,asan ubsan stdc++,$(shell $(CC) -print-file-name=lib$(name).so))
SOURCES := pyproject.toml setup.py $(shell find core plugins -type f ! -name '*.pyc' ! -name '*.so')
PHOTOS = $$($(BIN)/python -c "import skimage; print(skimage.data_dir)")

.PHONY: demo install test test-examples test-neural test-portable sanitize fuzz lint docs bench clean

demo: $(VENV)/.extra-demo
	$(BIN)/nearkin run examples/pipelines/match.toml --out out \
		left="$(PHOTOS)/motorcycle_left.png" right="$(PHOTOS)/motorcycle_right.png"

install: $(VENV)/.installed

test: $(VENV)/.extra-test
	$(TEST_ENV) $(BIN)/pytest -n auto $(TESTS)

# Third-party packages go in a folder of their own, so the other tests never see them.
test-examples: $(VENV)/.extra-test
	$(PIP) install faiss-cpu
	rm -rf build/examples
	$(INSTALL) --no-deps --target build/examples examples/nearkin-faiss examples/nearkin-forest-searcher
	PYTHONPATH=build/examples $(BIN)/pytest examples/nearkin-faiss examples/nearkin-forest-searcher

test-neural: $(VENV)/.extra-test
	$(INSTALL) examples/nearkin-dinov2
	$(BIN)/pytest examples/nearkin-dinov2

test-portable:
	NEARKIN_BUILD_PORTABLE=1 $(MAKE) test VENV=.venv-portable

# Leaks are not sought, since the interpreter itself frees little at exit. The kit's test of a faulty
# plugin causes a bus error on purpose, in a child process.
sanitize:
	NEARKIN_BUILD_FLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all" \
	$(MAKE) test VENV=.venv-sanitize TEST_ENV="LD_PRELOAD='$(RUNTIMES)' PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:handle_sigbus=0 \
		PYTEST_ADDOPTS=--capture=sys"

FORMATS ?= saved uai dd qaplib fvecs flo pipeline
fuzz: $(VENV)/.extra-test
	$(PIP) install atheris
	set -e; for format in $(FORMATS); do $(BIN)/python -m tests.fuzz $$format; done

lint: $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" $(BIN)/cython-lint $$(find core plugins -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(BIN)/mypy
	PYTHONPATH=core:plugins $(BIN)/lint-imports --no-cache

docs: $(VENV)/.extra-docs
	$(BIN)/mkdocs build --strict --quiet

bench: $(VENV)/.extra-test
	$(BIN)/python -m benchmarks --install $(SUITE)

clean:
	rm -rf $(VENV) .venv-portable .venv-sanitize build dist out site *.egg-info

$(VENV)/.ready:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --upgrade pip "setuptools>=77" "Cython>=3.1"
	@# Each environment keeps its own objects, since their compiler flags differ.
	printf '[build]\nbuild_base = $(VENV)/build\n' > $(VENV)/build.cfg
	touch $@

$(VENV)/.installed: $(VENV)/.ready $(SOURCES)
	@echo "Compiling and installing nearkin. The first time takes a few minutes."
	@find $(VENV)/build/lib* -type f ! -name '*.so' -delete 2>/dev/null || true
	DIST_EXTRA_CONFIG=$(VENV)/build.cfg $(INSTALL) .
	touch $@

# An extra's packages, read from pyproject.toml.
$(VENV)/.extra-%: $(VENV)/.installed
	$(PIP) install "nearkin[$*]"
	touch $@
