# Sourced by quickstart.sh and test.sh: makes .venv in the checkout, installs h5nmt and activates it.
# EXTRAS, such as "[dev]", names extras; PYTHON the interpreter (3.11 or later).
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
source .venv/bin/activate
# torch comes first and alone, so that no other package gets to choose its version.
pip install --quiet --constraint constraints.txt torch
pip install --quiet --constraint constraints.txt --editable ".${EXTRAS:-}"
