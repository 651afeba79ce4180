PYTHON ?= python3.15
BIN := .venv/bin

# Without bytecode, every dbt command takes twice as long.
unexport PYTHONDONTWRITEBYTECODE
export DBT_SEND_ANONYMOUS_USAGE_STATS := false

# What Debian lacks comes from conda-forge. PostgreSQL 9.6 stands in for Redshift, and libduckdb is dbt 2's driver.
CONDA_trino := trino-server=434
CONDA_postgres9 := postgresql=9.6
CONDA_libduckdb := libduckdb=1.5.1
CONDA_ENVIRONMENTS := $(patsubst %,.venv-%/conda.installed,trino postgres9 libduckdb)

.PHONY: demo test test-engines engines lint benchmarks-env lock

demo: .venv/demo.installed
	$(BIN)/dbt build
	@$(BIN)/dbt --quiet run-operation holdout.show_summary

test: .venv/dev.installed
	$(BIN)/pytest -n 2 --dist loadfile

# The tests start each server on loopback, and stop it.
test-engines: engines
	$(BIN)/pytest tests/python/engines

engines: .venv/engines.installed .venv-stand-ins/installed $(CONDA_ENVIRONMENTS)
	java -version 2>&1 | grep -Eq 'version "(17|21)' || .ci/apt-install openjdk-17-jre-headless
	ls /usr/lib/postgresql/*/bin/initdb || .ci/apt-install postgresql

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/sqlfluff lint models tests

benchmarks-env: .venv/dev.installed
	$(BIN)/pip install --quiet --constraint requirements/dev.txt --requirement benchmarks/requirements.txt

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# dbt-core needs metricflow, which runs on Python 3.15 but declares that it needs an earlier one.
.venv/%.installed: requirements/%.txt pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python --requirement $< --editable .
	touch $@

.venv-%/installed: requirements/%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-deps --requirement $<
	touch $@

.venv-%/conda.installed:
	@command -v micromamba >/dev/null || { \
		echo "The engine tests need micromamba, to install $(CONDA_$*) from conda-forge." >&2; \
		echo "Install it as the Mamba project's manual describes, put it on PATH, and run this again." >&2; \
		exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge $(CONDA_$*)
	touch $@

# Rewrites requirements/*.txt from pyproject.toml, and needs uv. Delete a file first to upgrade what it pins.
COMPILE := uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.15
PROJECT := pyproject.toml --extra duckdb --excludes requirements/excludes.in
DEV := $(PROJECT) --group test --group lint
ENGINES := --extra postgres --extra snowflake --extra spark --extra trino

lock:
	$(COMPILE) $(DEV) $(ENGINES) -o requirements/engines.txt
	$(COMPILE) $(DEV) -c requirements/engines.txt -o requirements/dev.txt
	$(COMPILE) $(PROJECT) -c requirements/engines.txt -o requirements/demo.txt
	$(COMPILE) requirements/stand-ins.in -o requirements/stand-ins.txt
