"""`prepare`: from corpora to a data set."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ... import registry
from ...corpus.named import Corpora, Corpus, PathName, as_corpora
from ...errors import InputError
from ...hardware import usable_cores
from ...log import log
from .destination import destination
from .inputs import count_sides, with_recognized_task
from .languages import NamedCorpora, languages_of, split_name, with_languages
from .memory import memory_files_for
from .options import checked_options
from .pipeline import build_parallel
from .summary import summarize


def prepare(
    train: Corpora,
    dev: Corpora | None = None,
    out: PathName | None = None,
    *,
    test: Corpora = (),
    mono: Corpora = (),
    memory: bool | Corpora = False,
    memory_targets: PathName | Sequence[PathName] = (),
    force: bool = False,
    threads: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write a data set, unless the folder already holds the same one.

    Args:
        train: The training corpora. A corpus is a file that holds all sides, a list with one file
            for each side, or a `Corpus`, which may also have a tag and languages.
        dev: The dev sets. Without any, a sample of `train` is held out.
        out: The folder to write.
        test: The test sets.
        mono: Monolingual texts to learn from by denoising, each as `Corpus([file], langs="de")`.
        memory: True for a translation memory of the training pairs; or corpora to add to those.
        memory_targets: Files of target-language text to add to the memory.
        force: Whether to replace other data in `out`.
        threads: The threads that encode; by default, one for each usable core.
        **options: The other flags of `h5nmt prepare`, such as `vocab_size=8000`. `format` and
            `encoding` take a name, or a mapping from files to names.

    Returns:
        What `h5nmt inspect --json` prints of the data set.
    """
    if out is None:
        raise InputError("name the folder to write, as in prepare(train, out='data')")
    settings = checked_options(options)
    if dev is not None and settings.dev_size is not None:
        raise InputError("--dev-size sets the sample that stands in for --dev; give only one")
    draws_dev = dev is None and settings.dev_size != 0
    named = NamedCorpora(*map(as_corpora, (train, mono, dev or (), test)))
    settings = with_recognized_task(settings, [*named.train, *named.dev, *named.test])
    named, settings = with_languages(named, settings)
    corpora = named.train
    held_out = _name_splits("dev", named.dev) | _name_splits("test", named.test)
    memory_files = memory_files_for(memory, memory_targets, settings)

    if settings.task and registry.is_built_in("preparation", settings.task):
        build = registry.lookup("preparation", settings.task)  # its data is not parallel text
    else:
        build = partial(
            build_parallel,
            mono=named.mono,
            sides=count_sides(named, memory_files, settings),
            memory_files=memory_files,
            threads=threads or usable_cores(),
        )
    with destination(Path(out), force) as target:
        is_new = build(target, corpora, held_out, draws_dev=draws_dev, options=settings)
    if not is_new:
        log.info(f"{out} is up to date")
    return summarize(Path(out))


def _name_splits(kind: str, corpora: Sequence[Corpus]) -> dict[str, Corpus]:
    """Return the dev or the test sets by the names of their splits."""
    named: dict[str, Corpus] = {}
    for corpus in corpora:
        named[split_name(kind, languages_of(corpus), named)] = corpus
    return named
