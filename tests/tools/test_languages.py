"""Many languages and monolingual text, through the commands."""

import json
import random
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tests.helpers import (
    MICRO,
    assert_same_run,
    assert_same_updates,
    interrupt,
    read_lines,
    rows,
    write_lines,
)
from tests.serving.helpers import ask, send, serving
from tests.tools.test_ranks import ADAMW, run_ranks
from transformer import Corpus, InputError, Translator, prepare, train
from transformer.config import TrainConfig
from transformer.data.dataset import DataSet
from transformer.data.mixing import corpus_quotas
from transformer.data.stream import Stream
from transformer.serving.directions import Directions
from transformer.text.directions import fitting_directions
from transformer.training.update.accumulator import Accumulator
from transformer.translation.model_options import ModelOptions

WORDS = {
    "en": ["black", "white", "green", "yellow", "house", "water", "bread", "night"],
    "de": ["schwarz", "weiß", "grün", "gelb", "Haus", "Wasser", "Brot", "Nacht"],
    "ru": ["чёрный", "белый", "зелёный", "жёлтый", "дома", "вода", "хлеб", "ночь"],
}
SMALL = {"vocab_size": 500, "batch_tokens": 128}


def is_cyrillic(line):
    return re.fullmatch("[а-яё ]+", line) is not None


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """By split and language: the same five words on each line, and no line twice."""
    folder = tmp_path_factory.mktemp("languages")
    lines = random.Random(0).sample(list(product(range(8), repeat=5)), 640)
    splits = {"train": lines[:600], "dev": lines[600:612], "test": lines[612:]}
    return {
        split: {
            code: write_lines(
                folder / f"{split}.{code}", [" ".join(words[i] for i in line) for line in chosen]
            )
            for code, words in WORDS.items()
        }
        for split, chosen in splits.items()
    }


def corpus(files, split, langs):
    return Corpus([files[split][code] for code in langs.split(":")], langs=langs)


def flags(files, split, langs):
    return [f"--{split}", *corpus(files, split, langs).files, "--langs", langs]


@pytest.fixture(scope="module")
def mixed_data(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("mixed")
    directions = ["en:de", "en:ru"]
    prepare(
        [corpus(files, "train", langs) for langs in directions],
        [corpus(files, "dev", langs) for langs in directions],
        out,
        mono=corpus(files, "train", "ru"),
        **SMALL,
    )
    return out


@pytest.fixture(scope="module")
def model(mixed_data, tmp_path_factory):
    """A run that writes two languages."""
    out = tmp_path_factory.mktemp("two") / "run"
    settings = {"optim.lr": 0.02, "train.max_updates": 70, "train.validate_every": 70}
    train(mixed_data, out, "tiny", MICRO | settings | {"train.mono_share": 0.1})
    return out


def stored_pairs(folder, split="train"):
    """The examples of a split, without language tags."""
    with DataSet(folder) as data:
        return [
            (source.split("> ", 1)[-1], target)
            for block in data.splits[split].decoded()
            for source, target in zip(*block, strict=True)
        ]


def test_the_command_writes_the_language_that_is_asked_for(h5nmt, model, files):
    command = ["translate", model, "-i", files["test"]["en"], "--no-protect"]
    assert all(map(is_cyrillic, h5nmt(*command, "--target-lang", "ru").lines))
    german = h5nmt(*command, "--source-lang", "eng", "--target-lang", "de-AT").lines
    assert all(max(line) < "а" for line in german)


@pytest.mark.parametrize("command", ["translate", "score", "evaluate"])
@pytest.mark.parametrize("choice", [[], ["--source-lang", "en"], ["--target-lang", "fr"]])
def test_a_missing_or_unknown_choice_lists_the_directions(h5nmt, model, files, command, choice):
    given = {"score": ["--target"], "evaluate": ["--ref"]}.get(command, [])
    given += [files["dev"]["de"]] if given else []
    result = h5nmt(command, model, "-i", files["dev"]["en"], *given, *choice, status=2)
    assert "en:de, en:ru" in result.err


def test_python_chooses_when_it_loads_or_for_each_call(model, files):
    sources = read_lines(files["dev"]["en"])
    targets = read_lines(files["dev"]["ru"])
    both = Translator.load(model)
    german = Translator.load(model, target_lang="de")
    assert both.directions == german.directions == [("en", "de"), ("en", "ru")]
    assert german.languages == ("en", "de")
    assert both.translate(sources, target_lang="de") == german.translate(sources)
    russian = both.in_direction("en", "ru")
    assert german.translate(sources, target_lang="ru") == russian.translate(sources)
    scores = zip(
        both.score(sources, targets, target_lang="ru"), german.score(sources, targets), strict=True
    )
    assert all(right.logprob > wrong.logprob for right, wrong in scores)
    with pytest.raises(InputError, match="translates en:de, en:ru; choose one"):
        both.translate(sources)


def test_the_server_serves_every_direction(model, files, monkeypatch):
    directions = Directions.load([str(model)], ModelOptions(), {"protect": False})
    monkeypatch.setattr("tests.serving.helpers.directions_of", lambda *_, **__: directions)
    lines = read_lines(files["dev"]["en"])
    with serving() as (port, _):
        listing = json.loads(send(port, "GET", "/languages").content)
        assert {entry["code"]: entry["targets"] for entry in listing}["en"] == ["de", "ru"]
        assert all(map(is_cyrillic, ask(port, q=lines, target="ru")[1]["translatedText"]))
        assert max("".join(ask(port, q=lines, target="de")[1]["translatedText"])) < "а"
    assert str(Directions.load([f"en:ru={model}"], ModelOptions(), {})) == "en to ru"


def test_each_dev_set_is_reported_by_name_and_their_mean_is_the_merit(h5nmt, model, files):
    scores = {row["set"]: row["bleu"] for row in rows(model, "validation")}
    assert list(scores) == ["dev.en-de", "dev.en-ru"]
    facts = json.loads(h5nmt("inspect", model / "best.h5", "--json").out)
    assert facts["info"]["merit"] == pytest.approx(np.mean(list(scores.values())))
    command = ["translate", model, "-i", files["dev"]["en"], "--beam", 1, "--no-protect"]
    assert h5nmt(*command, "--target-lang", "ru").lines == read_lines(model / "dev.en-ru.hyp")


def test_both_ways_reverses_corpora_and_sets_and_keeps_no_break_spaces(h5nmt, tmp_path):
    french = write_lines(tmp_path / "fr", ["Qui\u00a0?", "Un chat"])
    english = write_lines(tmp_path / "en", ["Who?", "A cat"])
    dev = write_lines(tmp_path / "dev.tsv", ["Quoi\u00a0?\tWhat?"])
    command = ["prepare", "--train", french, english, "--langs", "fr:en", "--dev", dev]
    command += ["--both-ways", "--out", tmp_path / "data"]
    assert "  en:fr: 2 examples" in h5nmt(*command).out
    assert h5nmt("inspect", tmp_path / "data", "--text", "train").lines == [
        "<2en> Qui ?\tWho?",
        "<2en> Un chat\tA cat",
        "<2fr> Who?\tQui\u00a0?",
        "<2fr> A cat\tUn chat",
    ]
    assert stored_pairs(tmp_path / "data", "dev.fr-en") == [("Quoi ?", "What?")]
    assert stored_pairs(tmp_path / "data", "dev.en-fr") == [("What?", "Quoi\u00a0?")]
    assert "up to date" in h5nmt(*command).err
    command[command.index("fr:en")] = "de:en"
    assert "--force" in h5nmt(*command, status=2).err


@pytest.mark.parametrize("is_drawn", [True, False])
def test_no_held_out_text_is_trained_on_in_any_direction_or_corpus(files, tmp_path, is_drawn):
    corpora = [corpus(files, "train", langs) for langs in ("en:de", "de:en", "ru:de")]
    given = Corpus(
        [
            write_lines(tmp_path / code, read_lines(files["train"][code])[:20])
            for code in ("en", "de")
        ],
        langs="en:de",
    )
    out = tmp_path / "data"
    mono = [corpus(files, "train", code) for code in ("en", "de")]
    summary = prepare(corpora, None if is_drawn else given, out, mono=mono, both_ways=True, **SMALL)
    names = ["dev.en-de", "dev.de-en"] + ["dev.ru-de", "dev.de-ru"] * is_drawn
    assert set(summary["splits"]) == {"train", *names}
    held_out = {text for name in names for pair in stored_pairs(out, name) for text in pair}
    trained = {text for pair in stored_pairs(out) for text in pair}
    assert len(held_out) >= 40 and len(trained) > 1_500
    assert not held_out & trained


def test_directions_share_by_temperature_and_monolingual_text_by_its_limit(files, tmp_path):
    few = [
        write_lines(tmp_path / code, read_lines(files["train"][code])[:66]) for code in ("en", "de")
    ]
    corpora = [corpus(files, "train", "en:de"), Corpus(few, langs="en:nl")]
    prepare(corpora, out=tmp_path / "data", mono=corpus(files, "train", "ru"), dev_size=0, **SMALL)

    def shares(**settings):
        with DataSet(tmp_path / "data") as data:
            quotas = corpus_quotas(data.train, TrainConfig(**settings))
        return np.array(quotas) / sum(quotas)

    for temperature, ratio in ((1, 9), (2, 3), (100, 1)):
        large, small, _ = shares(direction_temperature=temperature)
        assert large / small == pytest.approx(ratio, rel=0.25)
    assert shares(mono_share=0.2)[2] == pytest.approx(0.2, abs=0.03)
    assert shares(mono_share=0)[2] == 0
    with pytest.raises(InputError, match="each of en:de, en:nl, monolingual ru"):
        shares(corpus_weights=[1, 1])


def test_a_small_language_gets_more_pieces_than_its_size_would_give_it(files, tmp_path):
    few = [
        write_lines(tmp_path / code, read_lines(files["train"][code])[:200])
        for code in ("en", "ru")
    ]

    def cyrillic_pieces(name, langs):
        corpora = [Corpus(corpus(files, "train", "en:de").files, langs=langs[0])]
        corpora.append(Corpus(few, langs=langs[1]))
        prepare(corpora, out=tmp_path / name, dev_size=0, vocab_size=375)
        with DataSet(tmp_path / name) as data:
            return sum(
                len(piece) > 1 and is_cyrillic(piece) for piece in data.vocabularies.target.pieces
            )

    assert cyrillic_pieces("fair", ["en:de", "en:ru"]) > cyrillic_pieces("even", ["", ""])


def test_noise_follows_from_the_seed_and_the_position_and_brings_in_source_words(mixed_data):
    with DataSet(mixed_data) as data:
        vocabulary = data.vocabularies.target

        def monolingual_batches(seed, positions):
            stream = Stream(data.train, TrainConfig(), seed)
            return {
                position: [
                    vocabulary.decode([ids[:-1] for ids in side.to_lists()])
                    for side in stream.batch(position)
                ]
                for position in positions
                if data.train.corpus_of(stream.index(position)) == 2
            }

        batches = monolingual_batches(1, range(30))
        assert batches == monolingual_batches(1, reversed(range(30)))
        assert batches != monolingual_batches(2, range(30))
    sources = [source for sources, _ in batches.values() for source in sources]
    assert all(source.startswith("<2ru> ") for source in sources)
    assert all(is_cyrillic(target) for _, targets in batches.values() for target in targets)
    words = " ".join(sources).split()
    assert "<mask>" in words
    assert sum(word.isascii() and word.isalpha() for word in words) > len(words) / 2


def test_a_run_with_languages_and_denoising_resumes_exactly_and_is_the_same_on_two_ranks(
    fit, mixed_data, tmp_path, monkeypatch
):
    settings = ADAMW | {"train.max_updates": 8, "train.subword_dropout": 0.1}
    unbroken = fit(settings, "unbroken", mixed_data).run
    interrupt(monkeypatch, Accumulator, "accumulate", call=5)
    fit(settings, data=mixed_data, status=143)
    assert_same_run(fit(settings, data=mixed_data).run, unbroken)
    run_ranks(2, mixed_data, tmp_path / "two", settings)
    assert_same_updates(tmp_path / "two", unbroken)


def test_fine_tuning_in_one_direction_keeps_its_tag_and_needs_no_choice(
    h5nmt, fit, model, files, tmp_path
):
    out = tmp_path / "data"
    command = ["prepare", "--vocab-from", model, "--out", out, *flags(files, "train", "en:ru")]
    command[-1] = "eng:RU"
    assert "name the languages" in h5nmt(*command[:-2], status=2).err
    h5nmt(*command, "--dev", files["dev"]["en"], files["dev"]["ru"])
    assert h5nmt("inspect", out, "--text", "train").lines[0].startswith("<2ru> ")
    tuned = fit({"train.init_from": str(model), "train.max_updates": 1}, data=out).run
    h5nmt("average", model, tuned, "--out", tmp_path / "mean.h5")
    assert len(Translator.load(tmp_path / "mean.h5").directions) == 1
    for models in ([tuned], [model, tuned], [tmp_path / "mean.h5"]):
        result = h5nmt("translate", *models, "-i", files["dev"]["en"], "--no-protect")
        assert all(map(is_cyrillic, result.lines))


def test_a_new_target_language_gets_a_piece_in_a_borrowed_vocabulary(mixed_data, files, tmp_path):
    prepare(corpus(files, "train", "de:en"), out=tmp_path, vocab_from=mixed_data, dev_size=0)
    with DataSet(tmp_path) as data:
        assert data.vocabularies.directions == (("de", "en", "<2en>"),)
        assert data.train.prefix_lengths == [[1, 0]]


def test_chinese_is_scored_by_its_own_tokenizer_beside_other_targets(fit, files, tmp_path):
    corpora = [replace(corpus(files, "dev", "en:de"), langs=langs) for langs in ("en:de", "en:zh")]
    prepare(corpora, out=tmp_path / "data", dev_size=1)
    run = fit({"train.max_updates": 1}, data=tmp_path / "data").run
    german, chinese = rows(run, "validation")
    assert "tok:13a" in german["signature"] and "tok:zh" in chinese["signature"]
    assert Translator.load(run, target_lang="zh").bleu_tokenizer == "zh"


def test_a_parents_languages_and_tokenizer_do_not_pass_to_other_languages(
    h5nmt, fit, files, tmp_path
):
    def trained(name, langs, **options):
        corpora = [replace(corpus(files, "dev", "en:de"), langs=codes) for codes in langs]
        prepare(corpora, out=tmp_path / f"{name}-data", dev_size=0, **options)
        settings = {"train.init_from": str(tmp_path / "parent")} if options else {}
        return fit(settings | {"train.max_updates": 1}, name, tmp_path / f"{name}-data").run

    parent = trained("parent", ["en:zh"])
    transferred = Translator.load(trained("transferred", [""], tokenizer="char"))
    assert transferred.languages == (None, None) and transferred.bleu_tokenizer == "13a"
    wider = trained("wider", ["en:zh", "en:de"], vocab_from=parent, grow_vocab=False)
    assert Translator.load(wider, target_lang="de").bleu_tokenizer == "13a"
    assert Translator.load(wider, target_lang="zh").bleu_tokenizer == "zh"
    result = h5nmt("average", parent, wider, "--out", tmp_path / "mean.h5", status=2)
    assert "no direction in common" in result.err and "en:zh <2zh>" in result.err


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("news.txt", "\ufeffGrüße\r\n\r\n".encode(), None),
        ("news.de", "Grüße\n".encode("utf-16"), None),
        ("news.jsonl", '{"id": 1, "de": "Grüße"}\n'.encode(), None),
        ("news.csv", "id;text\n1;Grüße\n".encode(), ["text"]),
    ],
)
def test_monolingual_text_is_read_as_it_was_saved(files, tmp_path, name, content, columns):
    (tmp_path / name).write_bytes(content)
    mono = Corpus([tmp_path / name], langs="de")
    options = {"dev_size": 0, "columns": columns, "drop_copies": True}
    prepare(corpus(files, "dev", "en:de"), out=tmp_path / "data", mono=mono, **options)
    assert stored_pairs(tmp_path / "data")[12:] == [("Grüße", "Grüße")]


def test_one_translation_memory_gives_several_directions(tmp_path):
    texts = {"en": "A cat", "de": "Eine Katze", "fr": "Un chat"}
    variants = "".join(
        f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in texts.items()
    )
    path = write_lines(tmp_path / "all.tmx", [f"<tmx><body><tu>{variants}</tu></body></tmx>"])
    corpora = [Corpus([path], langs="en:de"), Corpus([path], langs="fr:eng")]
    summary = prepare(corpora, out=tmp_path / "data", dev_size=0)
    assert stored_pairs(tmp_path / "data") == [("A cat", "Eine Katze"), ("Un chat", "A cat")]
    assert summary["vocabularies"]["directions"] == [["en", "de", "<2de>"], ["fr", "en", "<2en>"]]


TABLES = {
    "all.csv": ["id;DE;en;fr", "1;Eine Katze;A cat;Un chat"],
    "all.tsv": ["de\ten\tfr", "Eine Katze\tA cat\tUn chat"],
    "all.jsonl": ['{"translation": {"de": "Eine Katze", "en": "A cat", "fr": "Un chat"}}'],
    "all.tmx": [
        '<tmx><body><tu><tuv xml:lang="de-DE"><seg>Eine Katze</seg></tuv>',
        '<tuv xml:lang="en"><seg>A cat</seg></tuv><tuv xml:lang="fr"><seg>Un chat</seg></tuv>',
        "</tu></body></tmx>",
    ],
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(("german", "columns"), [("deu_Latn", None), ("de", ["en", "de"])])
def test_each_corpus_gets_the_sides_of_its_own_languages(tmp_path, name, german, columns):
    path = write_lines(tmp_path / name, TABLES[name])
    corpora = [Corpus([path], langs=langs) for langs in (f"en:{german}", "en:fr", "de:en")]
    prepare(corpora, out=tmp_path / "data", dev_size=0, columns=columns, tokenizer="words")
    assert stored_pairs(tmp_path / "data") == [
        ("A cat", "Eine Katze"),
        ("A cat", "Un chat"),
        ("Eine Katze", "A cat"),
    ]


@pytest.mark.parametrize("name", TABLES)
def test_one_code_that_chooses_the_direction_chooses_both_sides_of_a_file(
    h5nmt, model, tmp_path, name
):
    path = write_lines(tmp_path / name, TABLES[name])
    scored = json.loads(h5nmt("score", model, "-i", path, "--target-lang", "deu", "--json").out)
    (expected,) = Translator.load(model).score(["A cat"], ["Eine Katze"], target_lang="de")
    assert scored["text"] == "Eine Katze" and scored["logprob"] == pytest.approx(expected.logprob)


def test_another_variety_of_a_target_is_another_language():
    directions = [("de", "rm-puter"), ("rm-puter", "de")]
    assert fitting_directions(directions, None, "rm") == directions[:1]
    assert fitting_directions(directions, "rm-vallader", None) == directions[1:]
    with pytest.raises(InputError, match="does not translate into 'rm-vallader'"):
        fitting_directions(directions, None, "rm-vallader")


def test_a_short_or_repeated_target_stays_out_if_its_reverse_has_a_held_out_source(tmp_path):
    pairs = ["sure\tja", *(f"{word}\tnein" for word in ("no", "nay", "nope", "never")), "a\tyes"]
    pairs += ["b\tyes"]
    training = Corpus([write_lines(tmp_path / "train.tsv", pairs)], langs="en:de")
    dev = write_lines(tmp_path / "dev.tsv", ["yes\tja"])
    prepare(training, dev, tmp_path / "data", both_ways=True, tokenizer="words")
    assert all("nein" in pair for pair in stored_pairs(tmp_path / "data"))


@pytest.mark.parametrize("is_one_corpus", [False, True])
def test_a_drawn_pair_stays_out_of_text_that_was_reversed_by_hand(files, tmp_path, is_one_corpus):
    english = read_lines(files["test"]["en"])
    german = read_lines(files["test"]["de"])
    corpora = [[files["test"][code] for code in codes] for codes in (("en", "de"), ("de", "en"))]
    if is_one_corpus:
        sources = write_lines(tmp_path / "sources", english + german)
        corpora = [sources, write_lines(tmp_path / "targets", german + english)]
    options = {"drop_overlap": True} if is_one_corpus else {}
    prepare(corpora, out=tmp_path / "data", dev_size=5, tokenizer="words", **options)
    held_out = {text for pair in stored_pairs(tmp_path / "data", "dev") for text in pair}
    assert len(held_out) >= 5
    assert held_out.isdisjoint(text for pair in stored_pairs(tmp_path / "data") for text in pair)


def test_monolingual_text_in_a_language_that_no_pair_has_is_pointed_out(h5nmt, files, tmp_path):
    command = ["prepare", *flags(files, "train", "en:de"), "--mono", files["test"]["de"]]
    result = h5nmt(*command, "--langs", "ed", "--tokenizer", "words", "--out", tmp_path / "data")
    assert "is in ed, which no pair has" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--train A B --langs en-de", "write it as in --langs en:de"),
        ("--train A B --langs en:../de", "cannot be 'en:../de'"),
        ("--train A B --langs en:de --train A B", "has no languages"),
        ("--train A B --both-ways", "has no languages"),
        ("--train A B --langs en:de --mono B", "as in --langs de"),
        ("--train A B --langs en:de --mono B --langs en:de", "write it as in --langs de"),
        ("--train A B --langs en:de --mono A B --langs de", "repeat --mono"),
        ("--train A B --langs en:de --dev B A --langs de:en", "has only en:de"),
        ("--train A B --langs en:de --train A B --langs en:fr --dev A B", "has no languages"),
        ("--train A B --langs en:de --dev A B", "every pair is dropped (overlap)"),
        ("--train B A --langs en:de", "named the other way round"),
        ("--train A B --langs en:de --both-ways --dev B A", "put --langs de:en after them"),
        ("--train A B --langs de:deu --both-ways", "has de on both sides"),
        ("--train A A B --langs en:de --both-ways", "need one source"),
        ("--train A B --langs en:de --both-ways --separate-vocabs", "need one vocabulary"),
        ("--train A B --langs en:de --both-ways --memory", "serves one direction"),
        ("--train A --langs en --task language", "do not go with --task"),
    ],
)
def test_what_cannot_be_meant_is_refused(h5nmt, files, tmp_path, arguments, message):
    paths = {"A": files["dev"]["en"], "B": files["dev"]["de"]}
    given = [paths.get(word, word) for word in arguments.split()]
    assert message in h5nmt("prepare", *given, "--out", tmp_path / "data", status=2).err
