#!/usr/bin/env bash
# Automatic post-editing, from a parallel corpus alone. Running it again continues where it stopped.
#
#   scripts/ape.sh DIR
#
# A weak first system learns from a quarter of the corpus in DIR (see corpus.sh) and drafts the rest.
# A post-editor learns to correct those drafts. The last lines score the edited test set, with the
# untouched drafts as the baseline. The environment may set WORK, SRC, TGT, TOKENIZE, FIRST_EPOCHS
# and EPOCHS.
set -euo pipefail
source "$(dirname "$0")/corpus.sh"
use_corpus "${1:?usage: scripts/ape.sh DIR}"
work=${WORK:-runs/ape}
tokenize=validation.tokenize=${TOKENIZE:-none}

# The parts are cut from the stored pairs, which are known to be aligned.
h5nmt prepare --train "${train[@]}" --dev "${dev[@]}" --vocab-size 5000 --out "$work/whole"
h5nmt inspect "$work/whole" --text train >"$work/whole.tsv"
awk 'NR % 4 == 0' "$work/whole.tsv" >"$work/first.tsv"
awk 'NR % 4 != 0' "$work/whole.tsv" | cut -f1 >"$work/rest.source"
awk 'NR % 4 != 0' "$work/whole.tsv" | cut -f2 >"$work/rest.target"

h5nmt prepare --train "$work/first.tsv" --dev "${dev[@]}" --vocab-from "$work/whole" --out "$work/first-data"
h5nmt train "$work/first-data" --out "$work/first" --config tiny \
    --set "train.max_epochs=${FIRST_EPOCHS:-4}" "$tokenize"

draft() {
    [ "$work/$2.draft" -nt "$work/first/best.h5" ] ||
        h5nmt translate "$work/first" --beam 1 -i "$1" -o "$work/$2.draft"
}
draft "$work/rest.source" rest
draft "${dev[0]}" dev
draft "${test[0]}" test

h5nmt prepare --train "$work"/rest.{source,draft,target} --dev "${dev[0]}" "$work/dev.draft" "${dev[1]}" \
    --vocab-from "$work/whole" --out "$work/editor-data"
h5nmt train "$work/editor-data" --out "$work/editor" --config ape --set "train.max_epochs=${EPOCHS:-3}" "$tokenize"
# Greedy like the drafts, so that a gain is the editor's and not the beam's.
h5nmt evaluate "$work/editor" --beam 1 -i "${test[0]}" "$work/test.draft" --ref "${test[1]}" \
    --baseline-text "$work/test.draft"
