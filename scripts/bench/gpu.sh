#!/usr/bin/env bash
# Checks and times h5nmt on a GPU, or runs the GPU tests. Needs no network and no installation: only a
# Python (PYTHON) that has h5nmt's dependencies, and for the tests pytest and hypothesis.
#
#   scripts/bench/gpu.sh WORK [KFTT_DIR]                        20 minutes; see --help
#   scripts/bench/gpu.sh WORK [KFTT_DIR] --device cpu --small   a rehearsal
#   scripts/bench/gpu.sh WORK --tests [PYTEST FLAGS]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
export PYTHON=${PYTHON:-python3} PYTHONPATH=$checkout${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

if [ "${2:-}" = --tests ]; then
    mkdir -p "$1"
    "$PYTHON" -c 'import torch; print(torch.cuda.get_device_name())'  # or they would pretend
    exec "$PYTHON" -m pytest -q --basetemp "$1/tests" "$checkout/tests/backends/test_gpu.py" "${@:3}"
fi
h5nmt() { "$PYTHON" -m transformer "$@"; }  # for kftt.sh
export -f h5nmt
exec "$PYTHON" -m scripts.bench.speed.gpu "$@"
