#!/usr/bin/env bash
# KFTT, Japanese to English, from its files to test BLEU on a GPU. The only setting is the time.
# Running it again continues where it stopped.
#
#   scripts/kftt.sh DIR [KEY=VALUE ...]
#
# DIR holds train, dev and test, each as .ja and .en, untokenised, plain or with .gz. Settings go to
# `h5nmt train`. The environment may set WORK, and MINUTES of training (8). The Kyoto Free Translation
# Task is by Neubig (2011), from NICT's corpus of Wikipedia's articles on Kyoto (CC BY-SA 3.0).
set -euo pipefail
source "$(dirname "$0")/corpus.sh"
work=${WORK:-runs/kftt}
SRC=ja TGT=en use_corpus "${1:?give the folder that holds the corpus}" dev test
shift

h5nmt prepare --train "${train[@]}" --dev "${dev[@]}" --out "$work/data"
h5nmt train "$work/data" --out "$work/run" --set "train.max_minutes=${MINUTES:-8}" "$@"
h5nmt evaluate "$work/run" -i "${test[0]}" --ref "${test[1]}" -o "$work/test.out" \
    --metrics bleu chrf --tokenize 13a
h5nmt evaluate --hyp "$work/test.out" --ref "${test[1]}" --metrics bleu --tokenize intl
