"""From files of chats to a data set.

A whole chat is one target, with a loss mask. The one source is only the chat's first token, which
nothing predicts. All chats are held in memory.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...corpus.chats import Chat, read_chats
from ...corpus.named import Corpus
from ...data.preparation.borrowing import load_vocabularies
from ...data.preparation.destination import Destination
from ...data.preparation.filters import Reason, write_dropped
from ...data.preparation.holdout import draw_dev_examples
from ...data.preparation.options import Options
from ...data.preparation.positions import position_limit
from ...data.preparation.recipe import defaults_of, digest, recipe_for
from ...data.preparation.text_habits import LEFT_ALONE
from ...data.preparation.writer import SplitWriter
from ...data.sequences import Sequences
from ...errors import InputError
from ...log import WarningCounter, log, progress_bar
from ...search.settings import LENGTH_ALLOWANCE
from ...storage import hdf5
from ...text.whitespace import Whitespace
from ...vocabulary.base import Vocabularies
from ...vocabulary.chats import ChatVocabulary, EncodedChat, UnsupportedChatError, chat_encoder_of

CHATS_ARRAY = "chats"  # in a dev or test set: each chat's JSON, on a line
UNSUPPORTED = "template"  # the reason in `dropped.tsv` for what the template cannot hold
_OPTIONS_THAT_APPLY = {
    *("task", "vocab_from", "max_length", "drop_duplicates", "batch_tokens", "dev_size", "seed"),
    *("format", "encoding", "source_lang", "target_lang"),
}
_NEEDS_MODEL = (
    "chats go through the template of a pretrained decoder-only model; name one with --vocab-from "
    "hf:NAME, or choose a source and a target with --columns"
)


class _Example(NamedTuple):
    line: int
    chat: Chat
    encoded: EncodedChat


class _DroppedChatError(Exception):
    """A chat that cannot be trained on, with the `reason` for `dropped.tsv`."""

    def __init__(self, reason: str, explanation: str) -> None:
        super().__init__(explanation)
        self.reason = reason


def build_chats(
    target: Destination,
    corpora: Sequence[Corpus],
    held_out: dict[str, Corpus],
    *,
    draws_dev: bool,
    options: Options,
) -> bool:
    """Write the splits of a data set of chats, and return whether that was needed.

    Args:
        target: Where to write.
        corpora: The training corpora, each one file.
        held_out: The dev and test sets, by the names of their splits.
        draws_dev: Whether to hold out a dev set from the training corpora.
        options: The options of `prepare`.
    """
    _check_options([*corpora, *held_out.values()], options)
    if not corpora:
        raise InputError("there is no training corpus; give one with --train")
    vocabularies = _chat_vocabularies(options)
    training_chats = [_read(corpus, options) for corpus in corpora]
    held_out_chats = {name: _read(corpus, options) for name, corpus in held_out.items()}
    contents = [
        digest(vocabularies.target.stored.hex()),
        [_digest(chats) for chats in training_chats],
        [(name, _digest(chats)) for name, chats in held_out_chats.items()],
        draws_dev,
    ]
    splits = ["train", "dev", *held_out] if draws_dev else ["train", *held_out]
    if target.is_up_to_date(recipe_for(options, target.recorded_defaults(), *contents), splits):
        return False

    encoder = _Encoder(vocabularies, options)
    held_out_sets = {
        name: encoder.encode_held_out(held_out[name].name, chats)
        for name, chats in held_out_chats.items()
    }
    training = [
        encoder.encode_training(number, corpus.name, chats)
        for number, (corpus, chats) in enumerate(zip(corpora, training_chats, strict=True), 1)
    ]
    dropped = Counter(reason for _, _, reason in encoder.dropped)
    unused_rows = encoder.dropped
    if draws_dev:
        kept, held_out_sets["dev"] = draw_dev_examples(corpora[0].name, training, _opening, options)
        unused_rows = [*unused_rows, *_held_out_rows(corpora, training, kept)]
        training = kept
    write_dropped(target.stage, sorted(unused_rows))

    defaults = defaults_of(options)
    meta = {
        "recipe": recipe_for(options, defaults, *contents),
        "defaults": defaults,
        "splits": splits,
        "task": "chat",
        "source_lang": options.source_lang,
        "target_lang": options.target_lang,
        **LEFT_ALONE._asdict(),
    }
    for name, examples in held_out_sets.items():
        _write_split(target, name, [examples], vocabularies, meta, options)
    meta |= {"dropped": dict(dropped), **_describe_replies(training)}
    _write_split(target, "train", training, vocabularies, meta, options)
    return True


def _check_options(corpora: Sequence[Corpus], options: Options) -> None:
    """Refuse what has no meaning for chats."""
    if len(options.vocab_from) != 1:
        raise InputError(_NEEDS_MODEL)
    for name, value in options.model_dump(exclude_defaults=True).items():
        is_met_anyway = name == "grow_vocab" and not value
        if name not in _OPTIONS_THAT_APPLY and not is_met_anyway:
            flag = ("--no-" if value is False else "--") + name.replace("_", "-")
            raise InputError(f"{flag} does not go with chats; leave it out")
    for corpus in corpora:
        if len(corpus.paths) > 1:
            raise InputError(f"{corpus.name}: a corpus of chats is one file; repeat the flag")
        if corpus.tag:
            raise InputError("--tag does not go with chats; give them a system turn instead")
    options.reading.check_files([corpus.paths[0] for corpus in corpora])


def _chat_vocabularies(options: Options) -> Vocabularies:
    (name,) = options.vocab_from
    vocabulary = load_vocabularies(name, "generation").target
    if not isinstance(vocabulary, ChatVocabulary):
        raise InputError(f"{name} is of another kind, but {_NEEDS_MODEL}")
    if not vocabulary.chat_encoder():
        log.info(
            f"{name} has no chat template, so it gets a plain one, in which each turn begins "
            "with 'System:', 'User:' or 'Assistant:'; the model and its exports keep it"
        )
    whitespace = Whitespace(layout=True, no_break_spaces=True)
    return Vocabularies(vocabulary.for_chats()).with_whitespace(whitespace)


def _read(corpus: Corpus, options: Options) -> list[tuple[int, Chat]]:
    chats = list(read_chats(corpus.paths[0], options.reading))
    if not chats:
        raise InputError(f"{corpus.name} has no chats; check the file")
    return chats


def _digest(chats: Sequence[tuple[int, Chat]]) -> str:
    return digest([digest(chat.to_json()) for _, chat in chats])


class _Encoder:
    """Encodes chats within the limits on their length.

    Attributes:
        dropped: The rows of `dropped.tsv` so far.
    """

    def __init__(self, vocabularies: Vocabularies, options: Options) -> None:
        template = chat_encoder_of(vocabularies)
        assert template is not None
        self._template = template
        self._unknown = vocabularies.target.unknown
        model_limit = position_limit(Options(vocab_from=options.vocab_from), vocabularies)
        self._positions = model_limit.positions if model_limit else None
        # The default of --max-length suits sentences, and would drop most chats.
        limits = [self._positions]
        if "max_length" in options.model_fields_set:
            limits.append(options.max_length)
        self._max_length = min(filter(None, limits), default=None)
        self._seen: set[str] | None = set() if options.drop_duplicates else None
        self.dropped: list[tuple[int, int, str]] = []

    def encode_held_out(self, name: str, chats: Sequence[tuple[int, Chat]]) -> list[_Example]:
        """Encode a dev or test set, of which nothing may be left out."""
        examples = []
        for line, chat in chats:
            try:
                example = self._encode(line, chat)
            except _DroppedChatError as error:
                raise InputError(f"{name}, line {line:,}: {error}; remove that chat") from None
            if self._positions and len(example.encoded.ids) > self._positions:
                raise InputError(
                    f"{name}, line {line:,}: the chat has {len(example.encoded.ids):,} tokens, but "
                    f"the model takes only {self._positions:,}; shorten or remove it"
                )
            examples.append(example)
        return examples

    def encode_training(
        self, number: int, name: str, chats: Sequence[tuple[int, Chat]]
    ) -> list[_Example]:
        """Encode the training corpus `number`, and count the chats that are cut or left out."""
        examples = []
        first_problem = ""
        warnings = WarningCounter(name, "chat")
        with progress_bar("encoding", " chats", total=len(chats)) as bar:
            for line, chat in chats:
                bar.update(1)
                try:
                    examples.append(self._encode_filtered(line, chat, warnings))
                except _DroppedChatError as error:
                    self.dropped.append((number, line, error.reason))
                    first_problem = first_problem or f"line {line:,}: {error}"
                    if error.reason != Reason.DUPLICATE.label:
                        warnings.add(f"left out, each as {error}", line)
        if not examples:
            raise InputError(f"{name}: every chat is dropped; {first_problem}")
        warnings.report()
        return examples

    def _encode_filtered(self, line: int, chat: Chat, warnings: WarningCounter) -> _Example:
        if self._seen is not None:
            if (key := digest(chat.to_json())) in self._seen:
                raise _DroppedChatError(Reason.DUPLICATE.label, "it repeats an earlier one")
            self._seen.add(key)
        example = self._encode(line, chat)
        if self._max_length and len(example.encoded.ids) > self._max_length:
            example = self._shortened(example, self._max_length)
            warnings.add(f"cut after the last reply within {self._max_length:,} tokens", line)
        if self._unknown in example.encoded.ids:
            warnings.add("with text that the tokenizer lacks, and loses", line)
        return example

    def _encode(self, line: int, chat: Chat) -> _Example:
        """Encode a chat up to its last reply. Nothing is learned from what follows that."""
        if not chat.replies:
            raise _DroppedChatError(Reason.EMPTY.label, "it has no reply")
        chat = chat.first(chat.replies[-1] + 1)
        try:
            return _Example(line, chat, self._template.encode(chat))
        except UnsupportedChatError as error:
            raise _DroppedChatError(UNSUPPORTED, str(error)) from None

    def _shortened(self, example: _Example, max_length: int) -> _Example:
        """Keep as many whole replies as fit. Half a reply would teach the model not to end."""
        begun_replies = len(_reply_bounds(example.encoded.loss_mask[:max_length]))
        for index in reversed(example.chat.replies[:begun_replies]):
            shorter = self._encode(example.line, example.chat.first(index + 1))
            if len(shorter.encoded.ids) <= max_length:
                return shorter
        raise _DroppedChatError(
            Reason.TOO_LONG.label, f"its first reply ends beyond {max_length:,} tokens"
        )


def _reply_bounds(loss_mask: np.ndarray) -> np.ndarray:
    """Return where each run of true values starts and stops: (replies, 2)."""
    return np.flatnonzero(np.diff(loss_mask, prepend=False, append=False)).reshape(-1, 2)


def _describe_replies(corpora: Sequence[Sequence[_Example]]) -> dict[str, Any]:
    """Return the tokens of the longest reply, and the `decode.max_length_ratio` that all need."""
    masks = (example.encoded.loss_mask for examples in corpora for example in examples)
    starts, stops = np.concatenate([_reply_bounds(mask) for mask in masks]).T
    lengths = stops - starts
    ratio = np.max((lengths - LENGTH_ALLOWANCE) / starts)
    return {"longest_reply": int(lengths.max()), "reply_ratio": max(0.0, float(ratio))}


def _opening(example: _Example) -> str:
    """Return the user's first words. Chats that share them are held out together."""
    messages = example.chat.messages
    requests = [message for message in messages if message["role"] == "user"]
    return str((requests or messages)[0]["content"])


def _held_out_rows(
    corpora: Sequence[Corpus], before: list[list[_Example]], after: list[list[_Example]]
) -> list[tuple[int, int, str]]:
    """List, for `dropped.tsv`, the chats that drawing the dev set took from each corpus."""
    rows = []
    for number, (corpus, examples, kept) in enumerate(zip(corpora, before, after, strict=True), 1):
        if not kept:
            raise InputError(f"all of {corpus.name} is held out; give --dev, or a lower --dev-size")
        kept_ids = set(map(id, kept))
        for example in examples:
            if id(example) not in kept_ids:
                rows.append((number, example.line, Reason.HELD_OUT.label))
    return rows


@dataclass(frozen=True)
class _ChatAttachment:
    """What a split stores beside the ids: the loss mask, and the chats of a dev or test set."""

    targets: Sequences
    chats: Sequence[Chat]

    def added_source_tokens(self) -> np.ndarray:
        return np.zeros(len(self.targets), np.int32)

    def write(self, file: hdf5.Writer, order: np.ndarray) -> None:
        assert self.targets.loss_mask is not None
        masks = np.split(self.targets.loss_mask, self.targets.offsets[1:-1])
        file.add("loss/mask", np.concatenate([masks[row] for row in order]).astype(np.uint8))
        file.add("loss/counts", np.array([masks[row].sum() for row in order], np.int32))
        if self.chats:
            file.add_bytes(CHATS_ARRAY, "\n".join(chat.to_json() for chat in self.chats).encode())


def _write_split(
    target: Destination,
    name: str,
    corpora: Sequence[Sequence[_Example]],
    vocabularies: Vocabularies,
    meta: dict[str, Any],
    options: Options,
) -> None:
    writer = SplitWriter(target.scratch, name, vocabularies)
    all_targets = []
    for examples in corpora:
        encoded = [example.encoded for example in examples]
        sources = Sequences.from_lists([[chat.ids[0], vocabularies.target.end] for chat in encoded])
        targets = Sequences(
            tokens=np.concatenate([chat.ids[1:] for chat in encoded]),
            lengths=np.array([len(chat.ids) - 1 for chat in encoded], np.int32),
            loss_mask=np.concatenate([chat.loss_mask[1:] for chat in encoded]),
        )
        writer.begin_corpus()
        writer.add([sources, targets], np.arange(len(examples)) + 1)
        all_targets.append(targets)

    attachment = _ChatAttachment(Sequences.joined(all_targets), chats=[])
    text = []
    if name != "train":
        chats = [example.chat for example in corpora[0]]
        attachment = replace(attachment, chats=chats)
        sides = [[chat.last_user_text for chat in chats], [chat.reference for chat in chats]]
        text = vocabularies.whitespace.normalize_sides(sides, sources=1)
    writer.write(target.stage, meta, options.batch_tokens, options.seed, text, attachment)
