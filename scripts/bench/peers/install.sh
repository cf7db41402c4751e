#!/usr/bin/env bash
# Install each peer from PyPI into its own virtual environment, DIR/eole and DIR/sockeye.
#
#     install.sh DIR
#
# The peers pin other versions of torch. Installing them with --no-deps puts both on the same one.
set -euo pipefail

dir=${1:?usage: install.sh DIR}

install_peer() {
    local name=$1 version=$2
    shift 2
    "${PYTHON:-python3}" -m venv "$dir/$name"
    local pip=("$dir/$name/bin/python" -m pip install --quiet --no-compile)
    "${pip[@]}" torch==2.13.0
    "${pip[@]}" --no-deps "$name==$version"
    "${pip[@]}" "$@"
}

install_peer sockeye 3.1.34 'numpy<2' pyyaml sacrebleu packaging &
sockeye=$!
install_peer eole 0.6.4 numpy pyyaml pydantic configargparse rich sacrebleu safetensors \
    sentencepiece subword-nmt pyonmttok six tqdm huggingface_hub torch-optimi tokenizers \
    tensorboard pyahocorasick rapidfuzz aiohttp pandas fastapi uvicorn requests &
eole=$!

status=0
wait "$sockeye" || status=$?
wait "$eole" || status=$?
exit "$status"
