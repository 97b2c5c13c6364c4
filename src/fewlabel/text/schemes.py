"""Tag schemes: how labels such as B-PER encode spans, and which label sequences are legal."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewlabel.runtime.arrays import I32, I64, Flags
from fewlabel.runtime.errors import InputError, quote, require_choice
from fewlabel.text.spelling import quote_beside, tag_key, type_key
from fewlabel.text.tokens import Column

UNKNOWN = "?"  # The label of a token that may have any label.
EITHER = "|"  # Separates the alternatives of a partial label, as in B-PER|B-ORG.

OUTSIDE, BEGIN, INSIDE, END, SINGLE = range(5)
_ROLES = frozendict(B=BEGIN, I=INSIDE, M=INSIDE, E=END, L=END, S=SINGLE, U=SINGLE)
_SPAN_LABEL = re.compile(r"([BIMELSU])(?:([-_])(.+))?", re.IGNORECASE | re.ASCII)


class Tags(NamedTuple):
    """Each label's role, such as BEGIN, and its index in `type_names`, which is -1 for O."""

    roles: I32
    types: I32
    type_names: list[str]


@dataclass(frozen=True)
class Scheme:
    name: str
    letters: str  # The prefixes for BEGIN, INSIDE, END and SINGLE, or the first two, or none.

    @property
    def has_spans(self) -> bool:
        return bool(self.letters)

    @property
    def marks_ends(self) -> bool:
        return len(self.letters) == 4

    def parse(self, label: str) -> tuple[int, str]:
        """Return a label's role and type. With plain tags, every token is a span by itself."""
        if label == "O" or (self.has_spans and label == "o"):
            return OUTSIDE, ""
        if self.has_spans and (match := _SPAN_LABEL.fullmatch(label)):
            return _ROLES[match[1].upper()], match[3] or ""
        return SINGLE, label

    def tags(self, labels: Sequence[str]) -> Tags:
        parsed = [self.parse(label) for label in labels]
        names = sorted({name for role, name in parsed if role != OUTSIDE})
        numbers = {name: k for k, name in enumerate(names)}
        types = [-1 if role == OUTSIDE else numbers[name] for role, name in parsed]
        roles = np.array([role for role, _ in parsed], np.int32)
        return Tags(roles, np.array(types, np.int32), names)

    def with_role(self, label: str, role: int) -> str:
        """Return `label` with the prefix for `role`, in the same letter case."""
        letter = self.letters[role - BEGIN]
        return (letter.lower() if label[0].islower() else letter) + label[1:]

    def legal_moves(self, labels: Sequence[str]) -> Flags:
        """Return the legal transitions as [L + 2, L] flags, for L labels.

        Entry [i, j] says whether label j may follow label i. Row L says whether j may start a
        sequence, and row L + 1 whether it may end one.
        """
        roles, types, _ = self.tags([*labels, "O"])  # The edges of a sequence behave like O.
        same = types[:, None] == types
        if self.name == "iob1":
            follows = (roles != BEGIN) | same
        elif self.name == "iob2":
            follows = (roles != INSIDE) | same
        else:
            opened, continues = np.isin(roles, (BEGIN, INSIDE)), np.isin(roles, (INSIDE, END))
            follows = np.where(opened[:, None], continues & same, ~continues)
        return np.vstack((follows[:, :-1], follows[:-1, -1]))


PLAIN = Scheme("plain", "")
SCHEMES = frozendict(
    {
        scheme.name: scheme
        for scheme in (
            Scheme("iob2", "BI"),
            Scheme("iob1", "BI"),
            Scheme("bioes", "BIES"),
            Scheme("bilou", "BILU"),
            Scheme("bmes", "BMES"),
            PLAIN,
        )
    }
)


def named_scheme(name: str) -> Scheme:
    require_choice("the scheme", name.lower(), SCHEMES)
    return SCHEMES[name.lower()]


def alternatives(cell: str) -> list[str]:
    """Return the labels that a partial label allows. The list is empty for ?, which allows all."""
    return [] if cell == UNKNOWN else cell.split(EITHER)


def recognise(
    labels: Column, bounds: I64, place: Callable[[int], str], name: str = "auto"
) -> Scheme:
    """Detect the labels' tag scheme, or check them against the scheme called `name`.

    Raises `InputError`, located by `place(token)`, for a label that is illegal in the scheme or
    that looks like a misspelling of another.
    """
    cell_of = {
        label: k
        for k, cell in reversed(list(enumerate(labels.values)))
        for label in alternatives(cell)
    }
    matches = {label: _SPAN_LABEL.fullmatch(label) for label in cell_of if label not in ("O", "o")}
    scheme = _guess(matches) if name == "auto" else named_scheme(name)
    if not scheme.has_spans and name != "auto":
        return scheme
    if not scheme.has_spans:  # In plain tags, | is an ordinary character.
        cell_of = {cell: k for k, cell in enumerate(labels.values)}

    spellings: dict[tuple[int, str], str] = {}
    type_spellings: dict[str, str] = {}
    counts = labels.counts()
    for label in sorted(cell_of, key=lambda label: (-counts[cell_of[label]], cell_of[label])):
        role, kind = scheme.parse(label)
        match = matches.get(label)
        key = type_key(kind) if scheme.has_spans else tag_key(label)
        twin, other = (
            spellings.setdefault((role * scheme.has_spans, key), label),
            type_spellings.setdefault(key, kind),
        )
        is_legal = role == OUTSIDE or (match and match[1].upper() in scheme.letters)
        shown = quote(label)
        if scheme.has_spans and not is_legal:
            prefixes = ", ".join(f"{letter}-" for letter in scheme.letters)
            problem = f"is not {scheme.name.upper()}; write O, or a type after one of {prefixes}"
        elif twin != label:
            shown = quote_beside(label, twin)
            problem = f"is also spelled {quote_beside(twin, label)}; keep to one spelling"
        elif other != kind and scheme.has_spans:
            shown = quote_beside(label, label[:2] + other)
            problem = (
                f"has a type that is also spelled {quote_beside(other, kind)}; keep to one spelling"
            )
        else:
            continue
        raise InputError(
            f"{place(labels.first_token(cell_of[label]))}: the label {shown} {problem}, "
            "or pass --scheme plain to take all labels as they are"
        )
    if name == "auto" and scheme.name == "iob2" and _opens_with_inside(labels, bounds):
        return SCHEMES["iob1"]
    return scheme


def _guess(matches: dict[str, re.Match[str] | None]) -> Scheme:
    """Return the scheme that best fits the labels, given each one's match of `_SPAN_LABEL`."""
    prefixed = [match for match in matches.values() if match]
    typed = [match for match in prefixed if match[2]]
    # If most labels look like B-PER, the rest are typos. Bare letters such as B or E may be plain
    # tags, so they need more evidence.
    if 2 * len(typed) > len(matches):
        prefixed = typed
    elif not prefixed or len(prefixed) < len(matches):
        return PLAIN
    letters = {match[1].upper() for match in prefixed}
    if not typed and not ("B" in letters and letters & set("IEL")):
        return PLAIN
    if "B" not in letters and not (letters == {"I"} or letters in ({"S"}, {"U"})):
        return PLAIN
    return max(SCHEMES.values(), key=lambda scheme: len(letters & set(scheme.letters)))


def _opens_with_inside(labels: Column, bounds: I64) -> bool:
    """Return whether most spans that do not follow one of their type start with I, as in IOB1."""
    roles, types, _ = SCHEMES["iob2"].tags(labels.values)
    definite = np.array([alternatives(cell) == [cell] for cell in labels.values])[labels.ids]
    roles, types = roles[labels.ids], types[labels.ids]
    opens = np.concatenate(([True], (types[1:] != types[:-1]) & definite[:-1], [False]))
    opens[bounds] = True
    opening = roles[opens[:-1] & definite]
    return bool((opening == INSIDE).sum() > (opening == BEGIN).sum())
