"""`--clean`, and the warning that a corpus needs it. Each corpus is judged on its own."""

from collections import Counter
from itertools import compress

import numpy as np
from threadpoolctl import threadpool_limits

from ....log import log, progress_bar
from ..filters import Reason, SpooledCorpus
from ..options import Options
from ..text_habits import are_translations
from .features import Pairs
from .judge import Judge
from .junk import is_junk_line

SAMPLE_PAIRS = 60_000
SAMPLE_BYTES = 6_000_000
TASK_PAIRS = 500  # that show whether the corpus is one of translations

# Without --clean, a small sample is judged by itself.
PROBE_PAIRS = 2_000
PROBE_BYTES = 300_000
MIN_PROBED_CORPUS = 1_000  # pairs
NOTABLE_NOISE = 0.1


def clean(corpus: SpooledCorpus, options: Options) -> None:
    """Drop the noisy examples of a training corpus."""
    if corpus.monolingual:
        kept = corpus.kept
        is_junk = np.fromiter(map(is_junk_line, corpus.spool.lines(0, kept)), bool)
        corpus.reasons[np.flatnonzero(kept)[is_junk]] = Reason.JUNK
    else:
        with threadpool_limits(1):  # so that sums, and hence the data, are the same on any cores
            _clean_pairs(corpus, options)
    corpus.check_not_empty()


def warn_of_noise(corpus: SpooledCorpus, options: Options) -> None:
    """Warn if much of a small sample of a training corpus is noisy."""
    if corpus.monolingual or not options.has_source or corpus.kept.sum() < MIN_PROBED_CORPUS:
        return
    sample = _sample(corpus, PROBE_PAIRS, PROBE_BYTES, options.seed)
    with threadpool_limits(1):
        judge = Judge(sample, options.seed)
        if not judge.finds_misaligned:  # then it knows too little of these pairs to say
            return
        reasons = judge.judge(sample)
    is_noisy = reasons != Reason.KEPT
    if is_noisy.sum() <= NOTABLE_NOISE * len(sample):
        return
    if _is_translation(corpus, sample.where(~is_noisy), options):
        counts = Counter(Reason(reason).label for reason in reasons[is_noisy])
        kinds = ", ".join(f"{count:,} {label}" for label, count in counts.most_common())
        log.warning(
            f"{corpus.name}: in a sample of {len(sample):,} pairs, {is_noisy.mean():.0%} look "
            f"noisy ({kinds}); --clean drops such pairs"
        )


def _clean_pairs(corpus: SpooledCorpus, options: Options) -> None:
    log.info(f"learning what the pairs of {corpus.name} are like")
    sample = _sample(corpus, SAMPLE_PAIRS, SAMPLE_BYTES, options.seed)
    judge = Judge(sample, options.seed)
    sample = sample.thinned(TASK_PAIRS, np.random.default_rng(options.seed))
    if not _is_translation(corpus, sample.where(judge.judge(sample) == Reason.KEPT), options):
        log.warning(
            f"{corpus.name}: the pairs do not look like translations, so --clean leaves them "
            "alone; if they are, name their languages"
        )
        return
    if not judge.finds_misaligned:
        log.warning(
            f"{corpus.name}: too few good pairs to learn a lexicon from, so --clean keeps those "
            "that are misaligned or in a third language"
        )
    remaining_rows = np.flatnonzero(corpus.kept)
    with progress_bar("cleaning", " pairs", total=len(remaining_rows)) as bar:
        for block in corpus.kept_blocks():
            rows, remaining_rows = np.split(remaining_rows, [len(block[0])])
            pairs, has_source = _pairs(block[0], block[-1])
            corpus.reasons[rows[has_source]] = judge.judge(pairs)
            bar.update(len(rows))


def _sample(corpus: SpooledCorpus, most_pairs: int, most_bytes: int, seed: int) -> Pairs:
    """Draw an even sample of the pairs that are not dropped so far."""
    spool = corpus.spool
    sides = (0, len(spool.paths) - 1)
    wanted = corpus.kept
    size = sum(map(spool.size, sides)) * wanted.mean()
    share = min(most_pairs / wanted.sum(), most_bytes / size)
    wanted &= np.random.default_rng(seed).random(len(wanted), np.float32) < share
    sources, targets = (list(spool.lines(side, wanted)) for side in sides)
    return _pairs(sources, targets)[0]


def _pairs(sources: list[str], targets: list[str]) -> tuple[Pairs, np.ndarray]:
    """Return those with a first source, which one of several may lack, and their mask."""
    pairs = Pairs.of(list(filter(None, sources)), list(compress(targets, sources)))
    return pairs, np.fromiter(map(bool, sources), bool)


def _is_translation(corpus: SpooledCorpus, good_pairs: Pairs, options: Options) -> bool:
    """A label, a summary or a reply rightly leaves out, adds or copies what it likes."""
    languages = corpus.languages or (options.source_lang, options.target_lang)
    pairs = list(zip(*good_pairs.sides, strict=True))
    return bool(pairs) and are_translations(pairs, *languages)
