#!/usr/bin/env bash
# Back-translation, from parallel and monolingual text. Running it again continues where it stopped.
#
#   scripts/backtranslate.sh DIR TEXT [KEY=VALUE ...]
#
# A reverse model learns from the corpus in DIR (see corpus.sh), and writes a source for each line of
# TEXT, which is in the target language, plain or gzipped. The improved model learns from both kinds of
# pair. The last lines score it on the test set, beside a baseline that had the corpus alone. Settings go
# to each `h5nmt train`. The environment may set WORK, SRC, TGT, CONFIG, VOCAB_SIZE, BEAM, PART_LINES,
# and WEIGHTS: the shares of real and made-up pairs, such as 1,1.
set -euo pipefail
source "$(dirname "$0")/corpus.sh"
usage="usage: scripts/backtranslate.sh DIR TEXT [KEY=VALUE ...]"
use_corpus "${1:?$usage}"
text=${2:?$usage}
[[ -f $text && -s $text ]] || { echo "$text is not a file with text in it" >&2; exit 2; }
shift 2
work=${WORK:-runs/backtranslate} src=${SRC:-en} tgt=${TGT:-de} beam=${BEAM:-5} settings=("$@")

# fit NAME PREPARE_FLAG ...: prepares $work/NAME-data and trains $work/NAME.
fit() {
    local run=$work/$1
    shift
    h5nmt prepare "$@" ${VOCAB_SIZE:+--vocab-size "$VOCAB_SIZE"} --out "$run-data"
    h5nmt train "$run-data" --out "$run" ${CONFIG:+--config "$CONFIG"} ${settings[@]+--set "${settings[@]}"}
}

fit reverse --train "${train[1]}" "${train[0]}" --dev "${dev[1]}" "${dev[0]}" --target-lang "$src"

# In parts, so that a stop loses only one. A part's translation is named after all that it depends on.
rm -rf "$work/parts"
mkdir -p "$work/parts" "$work/translated"
gzip -dcf <"$text" | split -a 5 -l "${PART_LINES:-20000}" - "$work/parts/"
parts=("$work"/parts/*) translated=()
for part in "${parts[@]}"; do
    out=$work/translated/$({ echo "$beam"; cat "$work/reverse/best.h5" "$part"; } | cksum | tr ' ' -)
    translated+=("$out")
    [ -e "$out" ] && continue
    echo "translating part ${#translated[@]} of ${#parts[@]}, $part" >&2
    h5nmt translate "$work/reverse" --beam "$beam" -i "$part" -o "$out"
done
cat "${translated[@]}" >"$work/made-up.source"
rm -r "$work/parts"

fit baseline --train "${train[@]}" --dev "${dev[@]}" --target-lang "$tgt"
# The tag lets the model tell made-up sources from real ones, which need no tag later either.
[ -z "${WEIGHTS:-}" ] || settings+=("train.corpus_weights=[$WEIGHTS]")
fit improved --train "${train[@]}" --train "$work/made-up.source" "$text" --tag '<bt>' --dev "${dev[@]}" \
    --target-lang "$tgt"
h5nmt evaluate "$work/improved" --baseline "$work/baseline" -i "${test[0]}" --ref "${test[1]}" \
    -o "$work/improved/test.out"
