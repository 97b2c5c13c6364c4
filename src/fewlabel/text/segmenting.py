"""Kernels that find token and sentence boundaries in UTF-8 text.

A letter and its combining accents count as one character, so NFC and NFD text are split alike. So
are LF and CRLF line endings.
"""

from fewlabel.runtime.arrays import I32, I64, U8, Flags
from fewlabel.runtime.jit import inline, int64, kernel, unsigned
from fewlabel.text.characters import (
    BLOCK,
    CLOSER,
    DIGIT,
    FLAG,
    FULL_STOP,
    IDEOGRAPH,
    KIND,
    LOWER,
    MARK,
    NEWLINE,
    PAUSE,
    SPACE,
    STOP,
    UPPER,
    VOWEL,
)

# The columns of the [tokens, FIELDS] array that describes tokens. LAST_BYTE and END are exclusive,
# START and END count code points, and _WIDTH is the line's display width up to the token's end.
FIRST_BYTE, LAST_BYTE, START, END, GAP, FIRST_KIND, _IS_ABBREVIATION, _WIDTH = range(8)
FIELDS = 8
# The values of GAP: what separates a token from the one before it.
TOUCHING, BLANK, LINE, PARAGRAPH, DOCUMENT = range(5)
_JOINER, _CR, _LF, _DOT = 0x200D, 13, 10, 46
# A line counts as hard-wrapped if its width is in this range and it is at least this fraction as
# wide as its neighbours.
_MIN_WRAP_WIDTH, _MAX_WRAP_WIDTH, _MIN_FILL = 25, 140, 0.8


@inline
def _decode(data: U8, at: int) -> tuple[int, int]:
    """Return the code point at byte `at`, and the offset of the next one."""
    code = int64(data[unsigned(at)])
    if code < 0x80:
        return code, at + 1
    size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    code &= 0x7F >> size
    for k in range(1, size):
        code = code << 6 | data[unsigned(at + k)] & 0x3F
    return code, at + size


@inline
def glue_code(code: int, digit_before: bool, digit_after: bool) -> int:
    """Pack a punctuation mark and the kinds of its two neighbours into one integer."""
    return code << 2 | digit_before << 1 | digit_after


@inline
def _is_glue(data: U8, at: int, end: int, before: int, classes: U8, glue: I64) -> bool:
    """Return whether the punctuation mark at byte `at` stays inside its word."""
    code, following = _decode(data, at)
    after = classes[_decode(data, following)[0]] & KIND if following < end else SPACE
    is_listed = False
    for known in glue:
        is_listed |= known == glue_code(code, before == DIGIT, after == DIGIT)
    return is_listed and UPPER <= after <= DIGIT


@kernel
def find_tokens(
    data: U8, documents: I64, classes: U8, by_character: bool, glue: I64, unseen: Flags, out: I32
) -> int:
    """Write a row of `out` for each token, and return the number of tokens.

    `documents` holds the byte offsets of the texts in `data`. If `classes` lacks a character, the
    kernel flags its block in `unseen` and returns -1, so that the caller can fill it and retry.
    """
    count, complete = 0, True
    for document in range(len(documents) - 1):
        at, end = documents[document], documents[document + 1]
        position = width = letters = previous = 0
        # `last` is the class of the last character that was not a MARK.
        gap, last = DOCUMENT, SPACE
        while at < end:
            code, following = _decode(data, at)
            kind = int64(classes[code] & KIND)
            if not kind:
                unseen[code // BLOCK], complete = True, False
            if kind == NEWLINE:
                if code != _LF or previous != _CR:
                    gap = max(gap, PARAGRAPH if gap >= LINE or code == 0x2029 else LINE)
                width, last = 0, SPACE
            elif kind == SPACE or (kind == MARK and last == SPACE and code > 0x2000):
                gap, width, last = max(gap, BLANK), width + 1, SPACE
            else:
                in_word = UPPER <= last <= DIGIT and not by_character
                if in_word and kind > IDEOGRAPH and len(glue):
                    kind = last if _is_glue(data, at, end, last, classes, glue) else kind
                joins = last != SPACE and (
                    kind == MARK
                    or (in_word and UPPER <= kind <= DIGIT)
                    or (previous == _JOINER and kind > IDEOGRAPH)
                    or (kind == FLAG and last == FLAG and letters == 1)
                )
                if not joins:
                    token = out[count]
                    token[FIRST_BYTE] = at
                    token[START] = position
                    token[GAP] = gap
                    token[FIRST_KIND] = kind
                    count, gap, letters = count + 1, TOUCHING, 0
                token = out[count - 1]
                if kind != MARK or not joins:
                    letters, width, last = letters + 1, width + 1 + (kind == IDEOGRAPH), kind
                    # An abbreviation is an initial (bit 0) or up to four consonants (bit 1), such
                    # as TP or Mrs.
                    bare = letters == 1 or (token[_IS_ABBREVIATION] & 2 and letters <= 4)
                    consonant = bare and not classes[code] & VOWEL
                    token[_IS_ABBREVIATION] = (token[FIRST_KIND] == UPPER) * (
                        2 * consonant + (letters == 1)
                    )
                token[LAST_BYTE], token[END], token[_WIDTH] = following, position + 1, width
            at, position, previous = following, position + 1, code
    return count if complete else -1


@inline
def _line_end(tokens: I32, t: int) -> int:
    while t + 1 < len(tokens) and tokens[t + 1, GAP] < LINE:
        t += 1
    return t


@inline
def _is_wrapped(tokens: I32, t: int, width_above: int) -> bool:
    """Return whether the line break before token t only wraps a line that was full.

    `width_above` is the width of the line before that full line.
    """
    if tokens[t, FIRST_KIND] == LOWER and tokens[t - 1, FIRST_KIND] != PAUSE:
        return True
    width = tokens[t - 1, _WIDTH]
    neighbour_width = max(width_above, tokens[_line_end(tokens, t), _WIDTH])
    full = width + 1 + tokens[t, _WIDTH] >= _MIN_WRAP_WIDTH and width <= _MAX_WRAP_WIDTH
    return (
        full
        and width + 1 + tokens[t, _WIDTH] >= _MIN_FILL * neighbour_width
        and tokens[t - 1, FIRST_KIND] != PAUSE
    )


@inline
def _follows_stop(data: U8, tokens: I32, t: int) -> bool:
    """Return whether token t starts a sentence because of the punctuation before it."""
    kind, stop = tokens[t, FIRST_KIND], t - 1
    if kind == STOP or kind == FULL_STOP or (kind == CLOSER and tokens[t, GAP] == TOUCHING):  # noqa: SIM109
        return False
    while tokens[stop, FIRST_KIND] == CLOSER and tokens[stop, GAP] == TOUCHING and t - stop < 4:
        stop -= 1
    if tokens[stop, FIRST_KIND] != STOP:
        return tokens[stop, FIRST_KIND] == FULL_STOP
    if tokens[t, GAP] == TOUCHING or kind == LOWER or (kind == DIGIT and tokens[t, GAP] == BLANK):
        return False
    if data[tokens[stop, FIRST_BYTE]] != _DOT or tokens[stop, GAP] != TOUCHING:
        return True
    word = tokens[stop - 1]
    is_list_number = word[FIRST_KIND] == DIGIT and word[GAP] >= LINE
    return not (word[_IS_ABBREVIATION] or is_list_number)


@kernel
def find_sequences(data: U8, tokens: I32, min_gap: int, sentences: bool, bounds: I64) -> int:
    """Write the sequence boundaries to `bounds`, and return the number of sequences.

    A sequence starts after each gap of at least `min_gap` and, if `sentences`, at each sentence.
    """
    count = width_above = 0
    for t in range(len(tokens)):
        gap = tokens[t, GAP]
        starts = gap >= min_gap
        if sentences and not starts:
            starts = _follows_stop(data, tokens, t)
            starts = starts or (gap == LINE and not _is_wrapped(tokens, t, width_above))
        if gap >= LINE:
            width_above = tokens[t - 1, _WIDTH] if gap == LINE else 0
        bounds[count] = t
        count += starts
    bounds[count] = len(tokens)
    return count
