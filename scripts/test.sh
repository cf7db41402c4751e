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
install_packages() {
    [ ${#packages[@]} -gt 0 ] || return 0
    if [ "$EUID" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
    else
        echo "some tests will be skipped; to run them all, install ${packages[*]}" >&2
    fi
}

# apt runs beside pip, and mypy beside pytest, as each of them alone would leave a core idle.
install_packages &
apt_id=$!
source "$(dirname "$0")/environment.sh"
ruff check .
ruff format --check .
lint-imports

mypy_report=$(mktemp)
trap 'rm -f "$mypy_report"' EXIT
mypy transformer tools >"$mypy_report" &
mypy_id=$!
wait "$apt_id"
status=0
pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@" || status=$?
wait "$mypy_id" || status=$?
cat "$mypy_report"
exit "$status"
