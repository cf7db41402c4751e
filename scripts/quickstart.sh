#!/usr/bin/env bash
# Installs h5nmt into .venv and runs the demo. Arguments go to `h5nmt demo`.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
h5nmt demo "$@"
