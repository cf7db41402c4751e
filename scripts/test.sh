#!/usr/bin/env bash
# Installs h5nmt with its extras into .venv and runs every check. Arguments go to pytest.
set -euo pipefail
EXTRAS="[dev]"
# Let Python compile and keep the modules that the tests import, instead of pip compiling them all.
export PIP_COMPILE=false
unset PYTHONDONTWRITEBYTECODE
source "$(dirname "$0")/environment.sh"
ruff check .
ruff format --check .
mypy transformer tools
lint-imports
pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
