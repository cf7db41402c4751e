"""`prepare --clean`, on made-up languages, which no identifier knows."""

import random
from collections import Counter

import pytest

from scripts.bench.lib.spoiling import GOOD, KINDS, spoil
from tests.helpers import read_lines, write_lines
from transformer.data.preparation.cleaning import corpora

WORDS = 300


def language(consonants, vowels):
    draws = random.Random(consonants)
    syllables = [consonant + vowel for consonant in consonants for vowel in vowels]
    return ["".join(draws.choices(syllables, k=draws.randint(2, 4))) for _ in range(WORDS)]


SOURCE = language("bdgklmnr", "aeiou")
TARGET = language("fhstvwzc", "aeyió")
RELATIVE = [word.replace("h", "g").replace("a", "u").replace("z", "ź") for word in TARGET]
IDEOGRAPHS = [chr(0x4E00 + index) + "のをはに"[index % 4] for index in range(WORDS)]


def translations(count, target=TARGET, space=" ", seed=0):
    draws = random.Random(seed)
    weights = [1 / (rank + 3) for rank in range(WORDS)]
    pairs = []
    for _ in range(count):
        words = draws.choices(range(WORDS), weights, k=draws.randint(6, 14))
        source = " ".join(SOURCE[word] for word in words)
        pairs.append((f"{source}.", space.join(target[word] for word in words) + "."))
    return pairs


@pytest.fixture
def prepare(h5nmt, tmp_path):
    """Prepare corpora of pairs. The result's `dropped` maps (corpus, row) to a reason."""

    def run(all_pairs, *flags, status=0):
        for index, pairs in enumerate(all_pairs):
            rows = ["\t".join(pair) for pair in pairs]
            flags = ("--train", write_lines(tmp_path / f"{index}.tsv", rows), *flags)
        out = tmp_path / "data"
        flags += ("--tokenizer", "words", "--dev-size", 0, "--out", out, "--force")
        result = h5nmt("prepare", *flags, status=status)
        rows = [] if status else [line.split("\t") for line in read_lines(out / "dropped.tsv")[1:]]
        result.dropped = {(int(corpus), int(line) - 1): reason for corpus, line, reason in rows}
        return result

    return run


def test_each_kind_of_noise_leaves_each_corpus_of_a_mix(prepare, monkeypatch):
    monkeypatch.setattr(corpora, "SAMPLE_PAIRS", 1600)  # so that some are not in the sample
    spaced = spoil(translations(1800), translations(200, RELATIVE, seed=1), 0.25, seed=1)
    unspaced = spoil(translations(800, IDEOGRAPHS, ""), translations(99, seed=2), 0.25, seed=2)
    result = prepare([unspaced[0], spaced[0]], "--clean")
    for corpus, (_, kinds) in enumerate([spaced, unspaced], 1):
        found = [(kind, result.dropped.get((corpus, row))) for row, kind in enumerate(kinds)]
        dropped = Counter(kind for kind, reason in found if reason)
        named_rightly = Counter(kind for kind, reason in found if reason == kind)
        assert dropped[GOOD] <= 0.02 * kinds.count(GOOD)
        for kind in KINDS:
            assert dropped[kind] >= 0.85 * kinds.count(kind), (corpus, kind)
            assert named_rightly[kind] >= 0.5 * kinds.count(kind), (corpus, kind)
    for reason, count in Counter(result.dropped.values()).items():
        assert f"{count} {reason}" in result.out


def test_noise_is_mentioned_without_the_flag_and_only_where_there_is_some(prepare):
    good = translations(1000)
    noisy, _ = spoil(good, translations(99, RELATIVE), 0.25, seed=1)
    result = prepare([good, noisy])
    (warning,) = [line for line in result.err.splitlines() if "--clean" in line]
    assert "1.tsv: in a sample of 1,000 pairs, 2" in warning and not result.dropped


def test_good_pairs_stay_and_the_result_repeats(prepare):
    good = translations(400)
    assert len(prepare([good], "--clean").dropped) <= 4
    noisy, _ = spoil(good, translations(99, RELATIVE), 0.25, seed=1)
    assert prepare([noisy], "--clean").dropped == prepare([noisy], "--clean").dropped != {}


def test_repeated_pairs_and_a_majority_of_copies_do_not_hide_noise(prepare):
    good = [pair for pair in translations(200) for _ in range(2)]
    copies = [(source, source) for source, _ in translations(450, seed=1)]
    result = prepare([good + copies], "--clean")
    assert "too few good pairs" not in result.err
    assert Counter(result.dropped.values())["copy"] == len(copies)


def test_a_copy_is_right_where_both_sides_share_a_language(prepare):
    corrections = [(source, source.replace("ba", "be")) for source, _ in translations(400)]
    assert not prepare([corrections], "--clean").dropped


def test_other_tasks_are_left_alone(prepare):
    pairs = translations(300)
    labels = [(source, "12" if "ba" in source else "0") for source, _ in pairs]
    summaries = [(source, target.split()[0]) for source, target in pairs]
    spellings = [(word, " ".join(word)) for word in SOURCE]
    result = prepare([labels, summaries, spellings], "--clean")
    assert not result.dropped and result.err.count("--clean leaves them alone") == 3


@pytest.mark.parametrize("count", [1, 30])
def test_a_tiny_corpus_loses_only_junk_and_is_told(prepare, count):
    result = prepare([[*translations(count), ("bada mo", "caf\ufffd ty")]], "--clean")
    assert result.dropped == {(1, count): "junk"} and "too few good pairs" in result.err


def test_an_empty_first_source_is_not_judged(prepare):
    rows = [
        (source * (row % 5 > 0), "x", target)
        for row, (source, target) in enumerate(translations(200))
    ]
    dropped = prepare([rows], "--clean", "--columns", "1,2,3").dropped
    assert not any(row % 5 == 0 for _, row in dropped)


def test_it_serves_both_ways_and_monolingual_text(prepare, h5nmt, tmp_path):
    pairs = [*translations(200), (translations(1, seed=5)[0][0],) * 2]
    mono = write_lines(tmp_path / "mono", ["fata zehy.", "<br> 12 | 13"])
    flags = ["--langs", "aa:bb", "--both-ways", "--mono", mono, "--langs", "bb", "--clean"]
    dropped = prepare([pairs], *flags).dropped
    assert dropped[1, 200] == "copy" and dropped[2, 1] == "junk" and (2, 0) not in dropped
    assert pairs[-1][0] not in h5nmt("inspect", tmp_path / "data", "--text", "train").out


def test_a_language_model_cannot_be_cleaned(prepare):
    said = prepare([[("a line",)]], "--task", "language", "--clean", status=2).err
    assert "--clean is for translations" in said
