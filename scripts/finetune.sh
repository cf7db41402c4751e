#!/usr/bin/env bash
# Fine-tunes t5-small on English-German, and scores it beside the untouched model.
#
#   scripts/finetune.sh DIR [KEY=VALUE ...]
#
# DIR holds cased, untokenised text (see corpus.sh). Needs the `transformers` extra. Running it again
# continues where it stopped. The environment may set WORK, MODEL, PREFIX and BEAM.
set -euo pipefail
source "$(dirname "$0")/corpus.sh"
use_corpus "${1:?usage: scripts/finetune.sh DIR}"
shift
work=${WORK:-runs/finetune} model=${MODEL:-hf:google-t5/t5-small}
prefix=${PREFIX-translate English to German: }

h5nmt prepare --train "${train[@]}" --dev "${dev[@]}" --vocab-from "$model" --source-prefix "$prefix" \
    --out "$work/data"
h5nmt train "$work/data" --out "$work/run" --config finetune \
    --set "train.init_from=$model" train.max_updates=80 "$@"
[ -d "$work/exported" ] && [ "$work/exported" -nt "$work/run/best.h5" ] || {
    rm -rf "$work/exported"
    h5nmt export "$work/run" --format huggingface --out "$work/exported"
}
h5nmt evaluate "$work/run" --baseline "$model" --source-prefix "$prefix" --beam "${BEAM:-1}" \
    -i "${test[0]}" --ref "${test[1]}"
