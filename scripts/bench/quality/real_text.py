"""What splitting, protecting and a glossary do to a model's BLEU.

    python -m scripts.bench.quality.real_text MODEL SOURCES REFERENCES --train SOURCES TARGETS

The glossary pairs rare words of the references with those words of their sources that occur with
them most regularly in the given pairs and the training pairs. It is counted, and has errors.
"""

import argparse
import re
import time
from collections import Counter
from pathlib import Path

import sacrebleu

from transformer import Translator
from transformer.corpus.parallel import collect, read_parallel
from transformer.log import WarningCounter
from transformer.text.placeholders import Finder
from transformer.translation.glossary import Glossary, occurrences

RARE = 10
LEAST_DICE = 0.5


def glossary_of(pairs: list[tuple[str, str]], training: list[tuple[str, str]]) -> dict[str, str]:
    def words(line: str) -> set[str]:
        return set(re.findall(r"(?<![%{<\w])[^\W\d_]{4,}\b", line))

    every = [(words(source.lower()), words(target)) for source, target in pairs + training]
    sources, targets = (Counter(word for pair in every for word in pair[side]) for side in (0, 1))
    rare = {word for _, target in every[: len(pairs)] for word in target if targets[word] <= RARE}
    both = Counter(
        (one, other) for source, target in every for other in target & rare for one in source
    )
    scored = {
        (2 * both[one, other] / (sources[one] + targets[other]), one, other)
        for source, target in every[: len(pairs)]
        for other in target & rare
        for one in source
    }
    glossary: dict[str, str] = {}
    for dice, one, other in sorted(scored, reverse=True):
        if dice >= LEAST_DICE and one not in glossary and other not in glossary.values():
            glossary[one] = other
    return {one: other for one, other in glossary.items() if one != other.lower()}


def main(args: argparse.Namespace) -> None:
    translator = Translator.load(args.model)
    find = Finder()
    sources, references = collect(read_parallel([args.sources, args.references]))

    def translate(label: str, lines: list[str], wanted: list[str], **options: object) -> list[str]:
        began = time.perf_counter()
        quiet = WarningCounter.silent()
        texts = translator.translate(lines, warnings=quiet, **options)
        bleu = sacrebleu.corpus_bleu(texts, [wanted], tokenize=translator.bleu_tokenizer).score
        print(f"{label}: {bleu:.2f} BLEU, {time.perf_counter() - began:.0f} s", flush=True)
        return texts

    def threes(lines: list[str]) -> list[str]:
        return [" ".join(lines[at : at + 3]) for at in range(0, len(lines), 3)]

    plain = translate("as it is", sources, references, protect=False)
    if args.paragraphs:  # joined lines have more n-grams, so their BLEU is another
        apart = sacrebleu.corpus_bleu(
            threes(plain), [threes(references)], tokenize=translator.bleu_tokenizer
        )
        print(f"translated apart, scored in threes: {apart.score:.2f} BLEU")
        for split in ("auto", "never"):
            translate(f"three a line, {split}", threes(sources), threes(references), split=split)
        return
    protected = translate("protected", sources, references, protect=True)
    for label, texts in (("as it is", plain), ("protected", protected)):
        pairs = [
            [Counter(p.text for p in find(line)) for line in pair]
            for pair in zip(sources, texts, strict=True)
        ]
        wrong = sum(a != b for a, b in pairs)
        having = sum(bool(a) for a, _ in pairs)
        print(f"{label}: {wrong} lines have wrong placeholders; {having} sources have any")
    if args.train:
        training = list(zip(*collect(read_parallel(args.train)), strict=True))
        terms = glossary_of(list(zip(sources, references, strict=True)), training)
        glossary = Glossary(terms.items())
        with_terms = translate(f"{len(terms)} terms", sources, references, glossary=glossary)
        for label, texts in (("as it is", plain), ("with the glossary", with_terms)):
            pairs = zip(sources, texts, strict=True)
            found = [
                occurrences(t.translation, to) > 0
                for line, to in pairs
                for t in glossary.find(line)
            ]
            print(f"{label}: {sum(found)} of {len(found)} terms appear")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("sources")
    parser.add_argument("references")
    parser.add_argument("--train", nargs=2, metavar="FILE", help="also try a glossary")
    parser.add_argument("--paragraphs", action="store_true", help="put three lines on one instead")
    main(parser.parse_args())
