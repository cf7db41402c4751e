#!/usr/bin/env bash
# Back-translation, from parallel and monolingual text. Running it again continues where it stopped.
#
#   scripts/backtranslate.sh DIR TEXT [KEY=VALUE ...]
#
# A reverse model learns from the corpus in DIR (see corpus.sh), and writes a source for each line of
# TEXT, which is in the target language, plain or gzipped. The improved model learns from both kinds of
# pair. The last lines score it on the test set, beside a baseline that had the corpus alone. Settings go
# to each `h5nmt train`. The environment may set WORK, SRC, TGT, CONFIG, VOCAB_SIZE, PART_LINES, BEAM,
# DECODE, BOTH_WAYS, REVERSE and WEIGHTS; docs/data.md describes them.
set -euo pipefail
source "$(dirname "$0")/corpus.sh"
usage="usage: scripts/backtranslate.sh DIR TEXT [KEY=VALUE ...]"
use_corpus "${1:?$usage}"
text=${2:?$usage}
[[ -f $text && -s $text ]] || { echo "$text is not a file with text in it" >&2; exit 2; }
shift 2
work=${WORK:-runs/backtranslate} src=${SRC:-en} tgt=${TGT:-de} settings=("$@")
read -ra decode <<<"${DECODE:---beam ${BEAM:-5}}"

# fit NAME PREPARE_FLAG ...: prepares $work/NAME-data and trains $work/NAME.
fit() {
    local run=$work/$1
    shift
    h5nmt prepare "$@" ${VOCAB_SIZE:+--vocab-size "$VOCAB_SIZE"} --out "$run-data"
    h5nmt train "$run-data" --out "$run" ${CONFIG:+--config "$CONFIG"} ${settings[@]+--set "${settings[@]}"}
}

if [ -n "${BOTH_WAYS:-}" ]; then
    fit baseline --train "${train[@]}" --langs "$src:$tgt" --dev "${dev[@]}" --both-ways
    reverse=${REVERSE:-$work/baseline}
else
    reverse=${REVERSE:-$work/reverse}
    [ -n "${REVERSE:-}" ] ||
        fit reverse --train "${train[1]}" "${train[0]}" --dev "${dev[1]}" "${dev[0]}" --target-lang "$src"
fi
[ ! -d "$reverse" ] || reverse=$reverse/best.h5
[ -f "$reverse" ] || { echo "there is no model $reverse" >&2; exit 2; }

# In parts, so that a stop loses only one. A part's translation is named after all that it depends on.
rm -rf "$work/parts"
mkdir -p "$work/parts" "$work/translated"
gzip -dcf <"$text" | split -a 5 -l "${PART_LINES:-20000}" - "$work/parts/"
parts=("$work"/parts/*) translated=()
for part in "${parts[@]}"; do
    out=$work/translated/$({ echo "${DECODE:-${BEAM:-5}}"; cat "$reverse" "$part"; } | cksum | tr ' ' -)
    translated+=("$out")
    [ -e "$out" ] && continue
    echo "translating part ${#translated[@]} of ${#parts[@]}, $part" >&2
    h5nmt translate "$reverse" --source-lang "$tgt" --target-lang "$src" "${decode[@]}" -i "$part" -o "$out"
done
cat "${translated[@]}" >"$work/made-up.source"
rm -r "$work/parts"

[ -n "${BOTH_WAYS:-}" ] || fit baseline --train "${train[@]}" --dev "${dev[@]}" --target-lang "$tgt"

# Much made-up text would drown the real pairs, so those get at least a third of the tokens.
bytes() { gzip -dcf <"$1" | wc -c; }
weights=${WEIGHTS:-}
[[ -n $weights ]] || (($(bytes "$text") <= 2 * $(bytes "${train[1]}"))) || weights=1,2
[[ -z $weights ]] || settings+=("train.corpus_weights=[$weights]")
# The tag lets the model tell made-up sources from real ones, which need no tag later either.
# The text may hold lines of the dev or test set, which must not be trained on.
fit improved --train "${train[@]}" --train "$work/made-up.source" "$text" --tag '<bt>' --dev "${dev[@]}" \
    --test "${test[@]}" --drop-overlap --target-lang "$tgt"
h5nmt evaluate "$work/improved" --baseline "$work/baseline" -i "${test[0]}" --ref "${test[1]}" \
    --source-lang "$src" --target-lang "$tgt" -o "$work/improved/test.out"
