#!/usr/bin/env bash
# Installs h5nmt with its extras into .venv and runs every check. Arguments go to pytest.
set -euo pipefail
EXTRAS="[dev]"
source "$(dirname "$0")/environment.sh"
ruff check .
ruff format --check .
mypy transformer tools
lint-imports
pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
