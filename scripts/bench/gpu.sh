#!/usr/bin/env bash
# Runs the GPU tests, then measures base and big beside the plain PyTorch loop on generated text.
# Needs no network: only a Python (PYTHON) that has h5nmt's dependencies and pytest.
#
#   scripts/bench/gpu.sh [WORK]
set -euo pipefail
work=$(realpath "${1:-$(mktemp -d)}") python=${PYTHON:-python3}
cd "$(dirname "$0")/../.."

# The installed layout, made without pip, which would look for its build tools online.
rm -rf "$work/package"
mkdir -p "$work/package"
cp -r transformer tests pyproject.toml "$work/package/"
cp -r tools cnfg "$work/package/transformer/"
bench=$PWD/scripts/bench
cd "$work/package"
export PYTHONPATH=$PWD

"$python" -c 'import torch; print(torch.__version__, torch.cuda.get_device_name())'
status=0
"$python" -m pytest -q -m gpu tests/training/test_gpu.py || status=$?
for workload in base big; do
    echo "$workload"
    "$python" "$bench/training.py" "$work/bench" --workload $workload --device cuda --rounds 2 \
        --batch-tokens 8192 --update-tokens 24000 --warmup 8 --updates 25
done
exit $status
