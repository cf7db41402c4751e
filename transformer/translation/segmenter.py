"""Cutting a line into the segments that the model translates, and the text that needs no model."""

import re
from collections.abc import Iterator, Sequence

from ..errors import InputError
from ..log import WarningCounter
from ..search.settings import NO_LIMIT
from ..text.lines import is_blank
from ..text.numbers import Number
from ..text.placeholders import Finder, Placeholder, Span, with_enclosing_markup, with_units
from ..text.sentences import sentences
from ..text.splitting import Row, split_row
from ..vocabulary.unfamiliar import quoted_list
from .corpus_tags import default_tag, split_tag
from .glossary import occurrences
from .handling import TextHandling
from .loaded import LoadedModel
from .masking import Item, Masks
from .protection import Protection
from .segments import Fixed, Input, Line, Segment

MIN_FAMILIAR_TOKENS = 16
# The input of another task than translation is cut only beyond this, as a label or an answer
# cannot be put together from those of its pieces.
MAX_WHOLE_TOKENS = 1_024

# These two capture the white space that is kept: at a text's ends, and around its line breaks.
_BREAKS = r"\t-\r\x85\u2028\u2029"
_STRICT_SPACE = re.compile(
    rf"(\A\s+|(?<!\s)\s*+(?<=\s)\Z|(?<!\s)[^\S{_BREAKS}]*+[{_BREAKS}]\s*)",
)
_LINE_FEED_SPACE = re.compile(r"(\A\s+|(?<!\s)[^\S\n]*+\n\s*)")


class Segmenter:
    """Cuts the lines of one call.

    Args:
        model: The one that will translate them.
        handling: The call's options.
        tag: The corpus tag that the call gives.
        warnings: Receives the warnings.
    """

    def __init__(
        self, model: LoadedModel, handling: TextHandling, tag: str, warnings: WarningCounter
    ) -> None:
        self._model = model
        self._vocabularies = vocabularies = model.vocabularies
        self._info = model.info
        self._handling = handling
        self._tag = tag
        self._warnings = warnings
        self._normalize = vocabularies.whitespace.normalize_source
        self._strict_finder = Finder(handling.patterns, handling.keep_placeholders, strict=True)
        self._prose_finder = Finder(handling.patterns, handling.keep_placeholders, strict=False)

        # A memory's entries have one source and no tag, so they cannot tell several apart.
        is_ambiguous = len(vocabularies.sources) > 1 or len({*(vocabularies.tags or ())} - {""}) > 1
        uses_memory = handling.use_exact_matches and not is_ambiguous
        self._memory = model.memory_lookup if uses_memory else None

        room = model.engine.max_positions or NO_LIMIT
        self._piece_tokens = min(max(model.info.longest_source, MIN_FAMILIAR_TOKENS), room)
        self._familiar_tokens = min(2 * self._piece_tokens, room)
        self._max_tokens = self._familiar_tokens
        if not handling.is_translation:
            self._max_tokens = min(max(self._familiar_tokens, MAX_WHOLE_TOKENS), room)

    def cut(self, inputs: Sequence[Input]) -> list[Line]:
        """Cut lines into segments, each with its ids, its protection and its part of the prefix."""
        lines = [self._cut_line(line) for line in inputs]
        self._encode([segment for line in lines for segment in line.segments])
        for line, given in zip(lines, inputs, strict=True):
            for block in line.blocks:
                block[:] = [piece for part in block for piece in self._shortened(part)]
            if given.prefix:
                self._share_out(given.prefix, line.segments)
        return lines

    def with_numbers_masked(self, segment: Segment, numbers: Sequence[Number]) -> Segment:
        """Return the segment with these numbers of its masked text protected by stand-ins."""
        first, *others = segment.masked
        masked = (segment.line.masks.mask_numbers(first, numbers), *others)
        (retry,) = self._encode([self._segment(masked, segment.line, forbid_new_numbers=True)])
        retry.prefix = segment.prefix
        return retry

    def encoded_anew(self, segments: Sequence[Segment]) -> list[Segment]:
        """Return segments whose masked text has been changed, with the ids that go with it."""
        return self._encode([self._segment(segment.masked, segment.line) for segment in segments])

    def _cut_line(self, given: Input) -> Line:
        text, *others = given.row
        line = Line(given.number, Masks(text))
        if self._vocabularies.sourceless:
            line.blocks.append([self._segment(given.row, line)])
            return line

        if given.spans:  # they count from the line's very start
            line.tag = default_tag(self._vocabularies, self._tag)
        else:
            own_tag, text = split_tag(text, self._vocabularies)
            line.tag = own_tag or default_tag(self._vocabularies, self._tag)
        is_strict = self._handling.strict or given.spans is not None
        masked = self._mask_placeholders(text, given.spans or (), is_strict, line)
        other_sources = tuple(map(self._normalize, others))

        chunks = self._cut_at_kept_space(masked, is_strict, has_others=bool(others))
        if others and sum(not is_blank(chunk) for chunk in chunks) > 1:
            raise InputError(
                f"line {line.number:,} has a line break or tab, and there are several sources"
            )
        for chunk in chunks:
            if is_blank(chunk) and (len(chunks) > 1 or not any(other_sources)):
                if is_strict or len(chunks) > 1:
                    line.blocks.append([Fixed(chunk, chunk)])
                continue
            row = (self._normalize(chunk), *other_sources)
            line.blocks.append(self._cut_paragraph(row, line, needs_model=bool(given.prefix)))
        return line

    def _mask_placeholders(
        self, text: str, spans: Sequence[Span], is_strict: bool, line: Line
    ) -> str:
        """Mask a line's placeholders, and choose the finder that checks its translation."""
        known = _placeholders_at(spans, text, line.number)
        if known:
            known = with_enclosing_markup(text, known)
        finder = self._strict_finder if is_strict else self._prose_finder
        placeholders = finder(text, known)
        if not is_strict and any(placeholder.text[0] == "%" for placeholder in placeholders):
            finder = self._strict_finder  # it is a format string after all
            placeholders = finder(text, known)
        if is_strict or placeholders:
            line.finder = finder
        replacements = [
            (start, start + len(source), Item(source, source, role))
            for source, start, role in with_units(text, placeholders)
        ]
        return line.masks.mask(text, replacements)

    def _cut_at_kept_space(self, masked: str, is_strict: bool, has_others: bool) -> list[str]:
        """Cut a line into its paragraphs and the white space that stays around them."""
        if is_blank(masked):
            return [masked]
        if is_strict:
            return list(filter(None, _STRICT_SPACE.split(masked)))
        handling = self._handling
        model_keeps_them = self._vocabularies.whitespace.layout and not handling.split_sentences
        if "\n" in masked and handling.keep_placeholders and not (model_keeps_them or has_others):
            return list(filter(None, _LINE_FEED_SPACE.split(masked)))
        return [masked]

    def _cut_paragraph(self, row: Row, line: Line, needs_model: bool) -> list[Segment | Fixed]:
        """Cut normalised, masked sources into sentences. `needs_model` rules out all shortcuts."""
        row = (self._mask_terms(row[0], line.masks), *row[1:])
        exact = None if needs_model else self._exact_match(row[0], line)
        if exact:
            return [exact]
        parts: list[Segment | Fixed] = []
        for masked, *others in self._sentences(row, line.number):
            fixed = None if needs_model else self._exact_match(masked, line)
            if not fixed:
                masked = self._mask_unreadable(masked, line)
            if not (fixed or needs_model) and self._is_copied(masked, line):
                source = line.masks.unmask(masked)
                fixed = Fixed(source, source)
            parts.append(fixed or self._segment((masked, *others), line))
        return parts

    def _mask_terms(self, masked: str, masks: Masks) -> str:
        if self._handling.glossary is None:
            return masked
        replacements = [
            (start, stop, Item(masked[start:stop], translation, role=None))
            for start, stop, translation in self._handling.glossary.find(masked)
        ]
        return masks.mask(masked, replacements)

    def _mask_unreadable(self, masked: str, line: Line) -> str:
        if not self._handling.keep_placeholders:
            return masked
        masked, characters = line.masks.mask_unreadable(masked, self._model.speller)
        if characters:
            self._warnings.add(
                "with characters that the vocabulary lacks, copied with their words",
                line.number,
                message=f"line {line.number:,}: the vocabulary lacks {quoted_list(characters)}; "
                "what has them is copied, not translated",
            )
        return masked

    def _exact_match(self, masked: str, line: Line) -> Fixed | None:
        """Look a text up in the memory. The glossary has the last word."""
        if self._memory is None:
            return None
        source = self._normalize(line.masks.unmask(masked))
        match = self._memory.exact_match(source)
        terms = [item.target for item in line.masks.items_in(masked) if item.is_term]
        if match is None or not all(occurrences(term, match.target) for term in terms):
            return None
        ((ids,),) = self._model.encode_sources([(source,)], self._tag)
        _, (nearest,) = self._memory.marked([source], [ids])
        others = [other for other in nearest if other.target != match.target]
        return Fixed(source, match.target, [match, *others][: self._memory.count])

    def _is_copied(self, masked: str, line: Line) -> bool:
        """Tell whether a sentence has no words, so that a model could only make some up."""
        if not masked or line.masks.has_words(masked):
            return False
        if any(character.isdigit() for character in masked):
            return self._handling.keep_numbers
        return self._handling.keep_placeholders or bool(line.masks.items_in(masked))

    def _sentences(self, row: Row, line_number: int) -> list[Row]:
        """Cut sources into sentences, if the model wants that and all have equally many."""
        if not self._handling.split_sentences or "\n" in row[0]:
            return [row]
        by_source = [sentences(text, self._info.source_lang) for text in row]
        if len(set(map(len, by_source))) == 1:
            return list(zip(*by_source, strict=True))
        if len(by_source[0]) > 1:
            self._warnings.add("left whole, as its sources differ in their sentences", line_number)
        return [row]

    def _segment(self, masked: Row, line: Line, forbid_new_numbers: bool = False) -> Segment:
        """Make a segment that is not encoded yet."""
        first, *others = masked
        protection = None
        if line.finder or line.masks.items_in(first):
            finder = line.finder or Finder(built_in=False)
            protection = Protection(
                first, line.masks, finder, self._model.speller, forbid_new_numbers
            )
            first = self._normalize(protection.source)
            others = [protection.with_stand_ins(source) for source in others]
        if line.tag:
            first = f"{line.tag} {first}"
        return Segment(masked, line, protection, shown=(first, *others))

    def _encode(self, segments: list[Segment]) -> list[Segment]:
        encoded = self._model.encode_sources([segment.shown for segment in segments], self._tag)
        for segment, ids in zip(segments, encoded, strict=True):
            segment.ids = ids
        return segments

    def _shortened(self, part: Segment | Fixed) -> Sequence[Segment | Fixed]:
        """Cut a segment that is far too long into pieces of a familiar length."""
        if isinstance(part, Fixed) or max(map(len, part.ids)) <= self._familiar_tokens:
            return [part]
        line = part.line

        def encoded(rows: list[Row]) -> list[Segment]:
            return self._encode([self._segment(row, line) for row in rows])

        def fits(row: Row) -> bool:
            return max(map(len, encoded([row])[0].ids)) <= self._piece_tokens

        tokens = max(map(len, part.ids))
        message = (
            f"line {line.number:,} has {tokens:,} tokens, far more than any in training "
            f"({self._info.longest_source:,})"
        )
        pieces = [part]
        if tokens > self._max_tokens:
            pieces = encoded(split_row(part.masked, fits))
            message += f"; translating it in {len(pieces):,} pieces"
        self._warnings.add(
            "with far more tokens than any in training", line.number, message=message
        )
        return pieces

    def _share_out(self, prefix: str, segments: list[Segment]) -> None:
        """Give each segment a sentence of the prefix, and the last segment all that remain."""
        shares = [prefix]
        if len(segments) > 1:
            shares = list(_prefix_shares(prefix, len(segments), self._info.target_lang))
        for segment, share in zip(segments, shares, strict=False):
            protection = segment.protection
            segment.prefix = protection.with_stand_ins(share) if protection else share


def _prefix_shares(prefix: str, count: int, language: str | None) -> Iterator[str]:
    """Cut a prefix into at most `count` shares. All but the last are whole, so end in a space."""
    prefix_sentences = sentences(prefix.rstrip(), language)
    whole = min(count, len(prefix_sentences)) - 1
    for sentence in prefix_sentences[:whole]:
        yield f"{sentence} "
    yield " ".join(prefix_sentences[whole:]) + (" " if prefix.endswith(" ") else "")


def _placeholders_at(spans: Sequence[Span], text: str, line_number: int) -> list[Placeholder]:
    """Turn a caller's spans into placeholders, and refuse spans that cannot be meant."""
    placeholders = []
    previous_stop = 0
    for start, stop, role in sorted((Span(*span) for span in spans), key=lambda span: span.start):
        if not previous_stop <= start < stop <= len(text):
            raise InputError(
                f"line {line_number:,}: the protected span from {start} to {stop} is empty, "
                "overlaps another, or lies outside the line"
            )
        placeholders.append(Placeholder(text[start:stop], start, role))
        previous_stop = stop
    return placeholders
