#!/usr/bin/env bash
# Installs h5nmt with its extras into .venv and runs every check. Arguments go to pytest.
set -euo pipefail
EXTRAS="[dev]"
# Let Python compile and keep the modules that the tests import, instead of pip compiling them all.
export PIP_COMPILE=false
unset PYTHONDONTWRITEBYTECODE

# Outside programs judge some of the output. Without one, the tests that need it are skipped.
packages=()
for need in curl:curl msgfmt:gettext xmllint:libxml2-utils chromium:chromium chromedriver:chromium-driver; do
    command -v "${need%:*}" >/dev/null || packages+=("${need#*:}")
done
if [ ${#packages[@]} -gt 0 ]; then
    if [ "$EUID" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
    else
        echo "some tests will be skipped; to run them all, install ${packages[*]}" >&2
    fi
fi

source "$(dirname "$0")/environment.sh"
ruff check .
ruff format --check .
mypy transformer tools
lint-imports
pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
