#!/usr/bin/env bash
# Multi30k from its files to test BLEU. Running it again continues where it stopped.
#
#   scripts/multi30k.sh [DIR] [KEY=VALUE ...]
#
# DIR holds the corpus (see corpus.sh); without it the tokenised files are downloaded. Settings go to
# `h5nmt train`. The environment may set WORK, SEED, CONFIG, VOCAB_SIZE, SRC, TGT and TOKENIZE (13a for
# the raw files). Multi30k is by Elliott, Frank, Sima'an and Specia (2016), for non-commercial use.
set -euo pipefail
source "$(dirname "$0")/corpus.sh"
work=${WORK:-runs/multi30k} seed=${SEED:-1}

if [[ $# -gt 0 && $1 != *=* ]]; then
    corpus=$1
    shift
else
    corpus=$work/corpus
    url=${MULTI30K_URL:-https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/tok}
    mkdir -p "$corpus"
    for split in train val test2016; do
        for language in "${SRC:-en}" "${TGT:-de}"; do
            file=$corpus/$split.$language
            [ -e "$file" ] && continue
            curl --fail --silent --show-error --location --output "$file.partial" \
                "$url/${split/test2016/test_2016_flickr}.lc.norm.tok.$language"
            mv "$file.partial" "$file"
        done
    done
fi
use_corpus "$corpus"

h5nmt prepare --train "${train[@]}" --dev "${dev[@]}" --vocab-size "${VOCAB_SIZE:-7000}" --out "$work/data"
h5nmt train "$work/data" --out "$work/seed$seed" --config "${CONFIG:-multi30k}" \
    --set "seed=$seed" "validation.tokenize=${TOKENIZE:-none}" "$@"
h5nmt evaluate "$work/seed$seed" -i "${test[0]}" --ref "${test[1]}" -o "$work/seed$seed/test2016.out"
