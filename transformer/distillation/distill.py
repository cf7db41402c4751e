"""`distill`: from a teacher to a student, in one call that can be killed and repeated.

The run's folder is the student's, and is like any other. Its subfolder `distilled` has the rest:
a record of the inputs, the teacher's targets while it translates, and then the student's data set.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config import Config, read_settings
from ..corpus.named import PathName
from ..corpus.options import ReadOptions
from ..corpus.parallel import check_stdin_once
from ..data.dataset import DataSet
from ..errors import InputError
from ..model.exported import RECORD_FILE
from ..model.file import task_of
from ..runs.folder import RunFolder
from ..storage.atomic import locked, remove, sweep, write_text, writing
from ..storage.hdf5 import interpreting
from ..storage.staging import finish_commit
from ..tasks.generation import Generation
from ..training.launch import check_settings, train
from ..vocabulary.subwords import SubwordVocabulary
from ..vocabulary.words import WordVocabulary
from .comparison import Figures, compare
from .sources import MonoCorpus
from .student_data import write_student_data
from .teacher import Teacher, load_translator

_INPUT_NAMES = {"teachers": "another teacher", "data": "other --data", "mono": "other --mono text"}


def distill(
    teachers: PathName | Sequence[PathName],
    data: PathName,
    out: PathName,
    *,
    mono: PathName | Sequence[PathName] = (),
    overrides: Mapping[str, Any] | None = None,
    reading: ReadOptions | None = None,
) -> dict[str, Figures]:
    """Train a small, fast student on a teacher's translations, or go on with that in `out`.

    Args:
        teachers: A model file, a run or `hf:NAME`; several make an ensemble.
        data: A folder written by `prepare`, with a dev set. The student gets its vocabulary.
        out: The student's run.
        mono: Files of further text in the source language.
        overrides: Settings of the student's run, such as `{"model.decoder_layers": 2}`.
        reading: The columns, formats and encodings of `mono`.

    Returns:
        The figures of the "teacher" and of the "student".

    Raises:
        InputError: If the inputs cannot be distilled, or are not those that `out` began with.
        RunError: If training fails, or the disk is full.
        Stopped: After a signal. The same call goes on.
    """
    models = _as_list(teachers)
    mono_paths = _as_list(mono)
    reading = reading or ReadOptions()
    reading.check_files(mono_paths)
    check_stdin_once(mono_paths)
    if not models:
        raise InputError("name a teacher, as in distill('run', 'data', 'student')")
    config = _checked_config(overrides)
    run = RunFolder(Path(out))
    folder = run.path / "distilled"
    student_data = folder / "data"
    _check_destination(run, folder)

    with DataSet(Path(data)) as data_set:
        _check_data(data_set)
        teacher = Teacher(models, data_set, config)
        with locked(folder):
            scratch = _emptied(folder / "scratch")
            try:
                corpora = _read_mono(mono_paths, reading, teacher, data_set, scratch)
                _translate_once(teacher, data_set, corpora, folder, run)
            finally:
                remove(scratch)
            del teacher  # the student may need all of a GPU's memory
            train(student_data, out, overrides=overrides)
            teacher = Teacher(models, data_set, config)
            return compare(teacher, load_translator([run.best], config), run.best, data_set)


def _as_list(paths: PathName | Sequence[PathName]) -> list[str]:
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]


def _emptied(folder: Path) -> Path:
    remove(folder)
    with writing(folder):
        folder.mkdir()
    return folder


def _checked_config(overrides: Mapping[str, Any] | None) -> Config:
    """Refuse wrong settings now, and not when the teacher has worked for hours."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError(
            "distill runs in one process; start it without torchrun, which can later run "
            "'h5nmt train RUN/distilled/data'"
        )
    config = read_settings(None, overrides).resolve()
    if config.model.kind != "transformer" or config.train.fork_from:
        key = "train.fork_from" if config.train.fork_from else "model.kind"
        raise InputError(
            f"distill does not take {key}; leave it out, and give it to "
            "'h5nmt train RUN/distilled/data' afterwards"
        )
    check_settings(config)
    Generation.check_settings(config)
    if config.train.init_from:
        task_of(config.train.init_from)  # which refuses what is no model
    return config


def _check_destination(run: RunFolder, folder: Path) -> None:
    """Refuse a folder with a run, or with a user's files, that no distillation has made."""
    if (folder / "inputs.json").exists():
        return
    leftovers = ("scratch", "parts")  # of a start that was killed
    foreign = [path for path in folder.glob("[!.]*") if path.name not in leftovers]
    taken = [*run.states(), run.best, run.last, run.config, run.metrics, *foreign]
    taken.append(run.path / RECORD_FILE)  # of an export
    for path in taken:
        if path.exists():
            raise InputError(f"{path} is not from 'h5nmt distill'; choose another --out")


def _check_data(data: DataSet) -> None:
    """Refuse data that no student can be trained, judged or exported with."""
    vocabularies = data.vocabularies
    if data.task != "generation":
        problem = f"is for the task {data.task}; give parallel text, prepared without --task"
    elif len(vocabularies.sources) > 1:
        problem = "has several sources, and a student reads one; give data with one"
    elif not data.held_out("dev"):
        problem = "has no dev set to judge the student by; prepare it with --dev"
    elif not all(
        isinstance(side, SubwordVocabulary | WordVocabulary) for side in vocabularies.sides
    ):
        problem = (
            "has a pretrained model's vocabulary, with which a student could not be exported; "
            "prepare the text without --vocab-from, as the teacher needs no common vocabulary"
        )
    elif _is_cut_by_another_tool(data):
        problem = (
            "has targets that another tool cut into subwords, as h5nmt cannot do to the "
            "teacher's; prepare it from text without those cuts"
        )
    else:
        return
    raise InputError(f"{data.folder} {problem}")


def _is_cut_by_another_tool(data: DataSet) -> bool:
    """Tell whether the targets have subword marks, such as `@@`, that translations come without."""
    target = data.vocabularies.target
    references = data.held_out("dev")[0].text()[1]
    return any(target.detokenize(text) != text for text in references)


def _read_mono(
    paths: Sequence[str], reading: ReadOptions, teacher: Teacher, data: DataSet, scratch: Path
) -> list[MonoCorpus]:
    language = teacher.info.source_lang or data.train.meta.get("source_lang")
    reading = replace(reading, source_lang=reading.source_lang or language)
    corpora = [MonoCorpus(path, data, scratch / str(number)) for number, path in enumerate(paths)]
    for corpus in corpora:
        corpus.read(reading, split_sentences=teacher.takes_sentences)
    return corpora


def _translate_once(
    teacher: Teacher, data: DataSet, mono: Sequence[MonoCorpus], folder: Path, run: RunFolder
) -> None:
    """Write the student's data set, unless it is there. Refuse to mix the work of other inputs."""
    parts = folder / "parts"
    student_data = folder / "data"
    record = folder / "inputs.json"
    inputs = {
        "teachers": teacher.identity(),
        "data": data.identity(),
        "mono": [corpus.digest for corpus in mono],
    }
    finish_commit(student_data)
    is_written = (student_data / "train.h5").exists()
    if record.exists() and (is_written or run.states() or any(parts.glob("*.h5"))):
        with interpreting(record):
            recorded = json.loads(record.read_bytes())
            changes = [name for key, name in _INPUT_NAMES.items() if recorded[key] != inputs[key]]
        if changes:
            raise InputError(
                f"{run.path} was started with {' and '.join(changes)}; "
                "give the same as then, or choose another --out"
            )
    else:
        teacher.check_dev_set()
        _emptied(parts)
        write_text(record, json.dumps(inputs, indent=2) + "\n")
    if not is_written:
        with writing(parts):
            parts.mkdir(exist_ok=True)
        sweep(parts)
        write_student_data(teacher, data, mono, parts_folder=parts, out=student_data)
    remove(parts)
    sweep(folder)
