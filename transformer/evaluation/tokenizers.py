"""Which of sacreBLEU's tokenizers suits a language, and when BLEU says nothing."""

import re
from collections.abc import Sequence

DEFAULT_TOKENIZER = "13a"
_LANGUAGES_BY_TOKENIZER = {
    "zh": ["zh", "zho", "chi", "cmn", "yue", "wuu"],
    # Other scripts without spaces. sacreBLEU's own choice for Japanese needs MeCab installed.
    "char": ["ja", "jpn", "th", "tha", "lo", "lao", "km", "khm", "my", "mya", "bo", "bod"],
}
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_HANGUL = re.compile("[\uac00-\ud7a3]")


def tokenizer_for(language: str | None) -> str:
    """Return the BLEU tokenizer for a language code such as `de`, `zh-CN` or `jpn_Jpan`."""
    primary = re.split("[-_]", (language or "").lower())[0]
    for tokenizer, languages in _LANGUAGES_BY_TOKENIZER.items():
        if primary in languages:
            return tokenizer
    return DEFAULT_TOKENIZER


def bleu_problem(tokenize: str, references: Sequence[str]) -> str | None:
    """Explain why BLEU would mislead on these references, or return None if it would not."""
    text = "".join(references)
    if tokenize == "13a" and len(_UNSPACED.findall(text)) > len(text) / 2:
        return "the references have no spaces, so BLEU is near 0 unless its tokenizer is zh or char"
    if tokenize == "13a" and len(_HANGUL.findall(text)) > len(text) / 3:
        return (
            "the references are Korean, for which sacreBLEU chooses the tokenizer ko-mecab; as "
            "that needs MeCab (pip install 'sacrebleu[ko]'), h5nmt takes 13a unless told, and "
            "BLEU is lower than published figures"
        )
    if tokenize in ("13a", "none") and all(len(line.split()) < 4 for line in references):
        return "no reference has four words, so BLEU is near 0; chrF suits such text"
    return None
