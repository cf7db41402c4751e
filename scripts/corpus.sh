# Sourced by the pipelines: finds the h5nmt command and the files of a corpus.
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
command -v h5nmt >/dev/null || PATH=$checkout/.venv/bin:$PATH
command -v h5nmt >/dev/null || { echo "h5nmt is not installed; run scripts/quickstart.sh" >&2; exit 2; }

# use_corpus FOLDER [DEV TEST]: sets the arrays train, dev and test to (source, target) for $SRC and $TGT.
# The folder holds train.LANG, DEV.LANG (val) and TEST.LANG (test2016), each plain or with .gz.
use_corpus() {
    local split language path found=()
    for split in train "${2:-val}" "${3:-test2016}"; do
        for language in "${SRC:-en}" "${TGT:-de}"; do
            path=$1/$split.$language
            [ -e "$path" ] || path=$path.gz
            [ -e "$path" ] || { echo "$1 has no $split.$language or $split.$language.gz" >&2; exit 2; }
            found+=("$path")
        done
    done
    train=("${found[@]:0:2}") dev=("${found[@]:2:2}") test=("${found[@]:4:2}")
}
