#!/usr/bin/env bash
# Measures h5nmt on a GPU, or runs the GPU tests. Needs no network and no installation: only a Python
# (PYTHON) that has h5nmt's dependencies, and for the tests pytest and hypothesis.
#
#   scripts/bench/gpu.sh WORK [--device cpu --small]
#   scripts/bench/gpu.sh WORK --tests [PYTEST FLAGS]
set -euo pipefail
mkdir -p "${1:?give a folder to work in}"
work=$(realpath "$1") python=${PYTHON:-python3}
shift
cd "$(dirname "$0")/../.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

if [ "${1:-}" = --tests ]; then
    "$python" -c 'import torch; print(torch.cuda.get_device_name())'  # or they would pretend
    exec "$python" -m pytest -q --basetemp "$work/tests" tests/backends/test_gpu.py "${@:2}"
fi
exec "$python" -m scripts.bench.speed.gpu "$work" "$@"
