import pytest

from transformer import InputError
from transformer.evaluation.examples import EvalSet
from transformer.evaluation.scorer import Scorer
from transformer.evaluation.tokenizers import bleu_problem, tokenizer_for

CHINESE = ["今天天气很好，我们去公园。", "他昨天买了三本书。"]


@pytest.mark.parametrize(
    ("language", "tokenizer"),
    [
        ("zh", "zh"),
        ("zh-CN", "zh"),
        ("ZH_tw", "zh"),
        ("zho_Hans", "zh"),
        ("ja", "char"),
        ("no", "13a"),
    ],
)
def test_tokenizer_follows_the_language(language, tokenizer):
    assert tokenizer_for(language) == tokenizer


def test_chinese_scores_with_its_tokenizer_and_warns_without():
    assert Scorer.for_text("zh").score(CHINESE, EvalSet.from_columns([CHINESE]))[
        "bleu"
    ] == pytest.approx(100)
    assert bleu_problem("13a", CHINESE)
    assert not bleu_problem("13a", ["text of four words"])
    assert "four words" in bleu_problem("13a", ["a name"])


@pytest.mark.parametrize("references", [[["a"]], [["a"], ["b"]], ["ab"]])
def test_short_or_transposed_references_are_refused(references):
    with pytest.raises(InputError, match=r"2 lines|a list with one line"):
        Scorer.for_text("13a").score(["a", "b"], EvalSet.from_columns(references))
