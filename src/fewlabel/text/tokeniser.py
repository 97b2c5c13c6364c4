"""The tokeniser, which splits raw text into sequences of tokens and keeps their offsets."""

import functools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fewlabel.runtime.arrays import I32, I64, U8, offsets
from fewlabel.runtime.errors import TooBigError, require_choice
from fewlabel.text import characters, segmenting, strings
from fewlabel.text.phrases import Phrases
from fewlabel.text.segmenting import (
    DOCUMENT,
    END,
    FIRST_BYTE,
    GAP,
    LAST_BYTE,
    LINE,
    START,
    TOUCHING,
)
from fewlabel.text.tokens import Column

UNITS = ("words", "characters", "lines")
# For each way to split a text, the smallest gap that always starts a new sequence.
SPLITS = frozendict(
    {
        "sentences": segmenting.PARAGRAPH,
        "lines": LINE,
        "paragraphs": segmenting.PARAGRAPH,
        "documents": DOCUMENT,
    }
)
MAX_BYTES = 2**31 - 1
# After this many adjacent punctuation marks, the rest of the run becomes one token.
_LONGEST_RUN = 1000
_LONGEST_TOKEN = 2000  # Features see only the two ends of a longer token.


def _shortened(token: str) -> str:
    half = _LONGEST_TOKEN // 2
    return token if len(token) <= _LONGEST_TOKEN else token[:half] + token[-half:]


@dataclass(frozen=True)
class Segments:
    """A batch of tokenised texts. Sequence s has the tokens `bounds[s]` to `bounds[s + 1]`."""

    data: U8  # The texts in UTF-8, concatenated.
    fields: I32  # [tokens, segmenting.FIELDS]
    bounds: I64
    documents: I64  # Text d has the tokens `documents[d]` to `documents[d + 1]`.
    composes: bool
    # The listed spelling of each token that matched `Tokeniser.words`, keyed by its first byte.
    spellings: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.fields)

    @property
    def starts(self) -> I32:
        """The character offset of each token within its own text."""
        return self.fields[:, START]

    @property
    def ends(self) -> I32:
        return self.fields[:, END]

    def column(self, first: int = 0, last: int | None = None) -> Column:
        """Return the text of tokens `first` to `last`, normalised as features should see it."""
        firsts, lasts = self.fields[first:last, :2].T.astype(np.int64, order="C")
        if len(firsts) < 64:  # Too few tokens for deduplication to pay off.
            ids = np.arange(len(firsts), dtype=np.int32)
            texts = strings.cut(self.data, firsts, lasts)
        else:
            ids, texts = strings.intern(self.data, firsts, lasts)
        values = texts.to_list()
        if len(texts.data) > _LONGEST_TOKEN and np.diff(texts.starts).max() > _LONGEST_TOKEN:
            values = list(map(_shortened, values))
        if self.spellings:
            for k, byte in zip(ids.tolist(), firsts.tolist(), strict=True):
                values[k] = self.spellings.get(byte, values[k])
        if self.composes and not unicodedata.is_normalized("NFC", " ".join(values)):
            values = [unicodedata.normalize("NFC", value) for value in values]
        return Column(ids, values)

    def unbroken(self, firsts: I64, ends: I64) -> Segments:
        """Return a copy without the sequence boundaries that fall inside these token ranges."""
        size = len(self) + 2
        depth = np.cumsum(
            np.bincount(firsts + 1, minlength=size) - np.bincount(ends, minlength=size)
        )
        return replace(self, bounds=self.bounds[depth[self.bounds] <= 0])


def _merged(fields: I32, opens: np.ndarray) -> I32:
    """Merge each token that is flagged in `opens` with the unflagged tokens that follow it."""
    firsts = np.flatnonzero(opens)
    merged, lasts = fields[firsts], np.append(firsts[1:], len(fields))[: len(firsts)] - 1
    merged[:, LAST_BYTE], merged[:, END] = fields[lasts, LAST_BYTE], fields[lasts, END]
    return merged


def _without_long_runs(fields: I32) -> I32:
    """Merge very long runs of punctuation, so that a page of dots does not become a token each."""
    is_mark = fields[:, segmenting.FIRST_KIND] > characters.IDEOGRAPH
    if np.count_nonzero(is_mark) <= _LONGEST_RUN:
        return fields
    continues = np.append(False, is_mark[1:] & is_mark[:-1] & (fields[1:, GAP] == TOUCHING))
    firsts, lasts = np.flatnonzero(np.diff(continues, append=False)).reshape(-1, 2).T
    is_long = lasts - firsts > _LONGEST_RUN
    if not is_long.any():
        return fields
    opens = np.ones(len(fields), np.bool_)
    for first, last in zip(firsts[is_long].tolist(), lasts[is_long].tolist(), strict=True):
        opens[first + _LONGEST_RUN + 1 : last + 1] = False
    return _merged(fields, opens)


@dataclass(frozen=True)
class Tokeniser:
    """The settings that decide how raw text is split into tokens and sequences."""

    unit: str = "words"
    split: str = "sentences"
    # Punctuation that stays inside words, with its context of letters (`a`) or digits (`0`): `0,0`.
    glue: Sequence[str] = ()
    words: Sequence[str] = ()  # Words that are kept as one token, such as `Hà Nội` or `Mr.`
    composes: bool = True  # Whether features see the text in NFC.

    def __post_init__(self) -> None:
        require_choice("the unit", self.unit, UNITS)
        require_choice("split", self.split, SPLITS)

    @functools.cached_property
    def _glue_codes(self) -> I64:
        code = segmenting.glue_code.py_func  # type: ignore[attr-defined]
        return np.array(
            [code(ord(mark), a == "0", b == "0") for a, mark, b in map(tuple, self.glue)], np.int64
        )

    @functools.cached_property
    def _phrases(self) -> Phrases:
        return Phrases(self.words)

    def _find_tokens(self, data: U8, starts: I64) -> I32:
        fields = np.empty((len(data) + 1, segmenting.FIELDS), np.int32)
        unseen = np.zeros(len(characters.CLASSES) // characters.BLOCK, np.bool_)
        settings = (characters.CLASSES, self.unit == "characters", self._glue_codes)
        while (count := segmenting.find_tokens(data, starts, *settings, unseen, fields)) < 0:
            for block in np.flatnonzero(unseen).tolist():
                characters.classify_block(block)
        return fields[:count] if count <= _LONGEST_RUN else _without_long_runs(fields[:count])

    def segment(self, texts: Sequence[str]) -> Segments:
        encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
        data, starts = strings.as_array(b"".join(encoded)), offsets(list(map(len, encoded)))
        if len(data) > MAX_BYTES:
            raise TooBigError("more than 2 GB of text would be held at once; give it in parts")
        fields = self._find_tokens(data, starts)
        if self.unit == "lines":
            fields = _merged(fields, fields[:, GAP] >= LINE)
        documents = fields[:, FIRST_BYTE].searchsorted(starts)
        if self.unit == "lines":  # Features see the white space before a line too.
            fields[1:, FIRST_BYTE] = fields[:-1, LAST_BYTE]
            filled = documents[:-1] < documents[1:]
            fields[documents[:-1][filled], FIRST_BYTE] = starts[:-1][filled]
        bounds = np.empty(len(fields) + 1, np.int64)
        by_sentence = self.split == "sentences" and self.unit != "lines"
        count = segmenting.find_sequences(data, fields, SPLITS[self.split], by_sentence, bounds)
        segments = Segments(data, fields, bounds[: count + 1], documents, self.composes)
        return self._join_words(segments) if self.words else segments

    def _join_words(self, pieces: Segments) -> Segments:
        """Merge the tokens that together spell an entry of `words`."""
        fields, opens, spellings = pieces.fields, np.ones(len(pieces) + 1, np.bool_), {}
        limits = np.append(np.flatnonzero(fields[:, GAP] > LINE), len(pieces))
        ends_sentence = np.zeros(len(pieces) + 1, np.bool_)
        ends_sentence[pieces.bounds] = True
        for first, end, word in self._phrases.find(pieces.column(), limits):
            spaced = " " in word or "_" in word
            # The entry `U.S.` does not match `U. S.`, and its last dot does not end a sentence.
            if end - first > 1 and (spaced or not fields[first + 1 : end, GAP].any()):
                opens[first + 1 : end], spellings[int(fields[first, FIRST_BYTE])] = False, word
                if (
                    word.endswith(".")
                    and end < len(fields)
                    and fields[end, GAP] < LINE
                    and self.split == "sentences"
                ):
                    ends_sentence[end] = False
        numbers = np.cumsum(opens) - 1
        bounds = numbers[ends_sentence & opens]
        return Segments(
            pieces.data,
            _merged(fields, opens[:-1]),
            bounds,
            numbers[pieces.documents],
            self.composes,
            spellings,
        )


def whole_texts(texts: Sequence[str]) -> Segments:
    """Return segments in which each text is one sequence of one token."""
    fields, bounds = np.zeros((len(texts), segmenting.FIELDS), np.int32), np.arange(len(texts) + 1)
    fields[:, END] = list(map(len, texts))
    return Segments(np.empty(0, np.uint8), fields, bounds, bounds, composes=False)
