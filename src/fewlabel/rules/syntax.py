"""Parses rules such as `PER 90%: (ông, bị cáo) [<Capital>+]`. docs/rules.md gives the syntax."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from fewlabel.runtime.errors import InputError, quote

NOTHING = "O"  # The label of a token that is in no entity.
DEFAULT_SHARE = 0.95
FIRM_SHARE = 0.9  # A rule that asks for this much, or more, labels what it matches.
MAX_REPEATS = 12
MAX_DEPTH = 20
SHAPES = ("capital", "caps", "lower", "number", "word", "punct", "any")
EDGES = ("start", "end")

_PIECE = re.compile(
    r"""\s*(?:(?P<quoted>"(?:[^"]|"")+")|(?P<regex>/(?:\\.|[^/\\])+/)|(?P<shape><\w+>)|(?P<name>@[\w-]+)
    |(?P<repeat>[?+*]|\{\d+(?:,\d+)?\})|(?P<sign>[][(),|!])|(?P<word>[^][(),|!?+*{}<>@"\s]+))""",
    re.VERBOSE,
)
_QUOTED = '"(?:[^"]|"")+"'
_HEAD = re.compile(f'((?:{_QUOTED}|[^:"])*+)(:?)(.*)', re.DOTALL)
_SHARE = re.compile(r"(=)?(\d+(?:[.,]\d+)?)%?(?:[-–](\d+(?:[.,]\d+)?))?%")
_WEIGHT = re.compile(r"x(\d{1,6}(?:[.,]\d+)?)")
_DEFINITION = re.compile(r"(@[\w-]+)\s*=(.*)")
_PLAIN_MARKS = str.maketrans("“”：，（）；", '"":,(),')


class Node(NamedTuple):
    """A node of a pattern's syntax tree.

    `kind` is "words" (a phrase), "shape", "regex", "edge" (the start or end of the sequence), "all"
    (parts in a row), "any" (a choice), "repeat" (`least` to `most` times), "not", or "mark" (the
    brackets around the entity).
    """

    kind: str
    text: str = ""
    parts: tuple[Node, ...] = ()
    least: int = 0
    most: int = 0


class Rule(NamedTuple):
    """A parsed rule: between `low` and `high` of the pattern's matches have the type `label`."""

    text: str
    place: str
    label: str  # A type, or NOTHING.
    before: str | None  # For a rule on pairs: the type of the token before.
    pattern: Node
    low: float = DEFAULT_SHARE
    high: float = 1.0
    weight: float = 1.0
    penalty: str | None = None

    @property
    def mark(self) -> str:
        """The rule's type, with underscores for spaces."""
        return "_".join(self.label.split())

    @property
    def is_firm(self) -> bool:
        """Whether the rule is reliable enough for its matches to be used as labels."""
        return self.before is None and self.low >= FIRM_SHARE and self.high == 1


class _PatternReader:
    """A recursive-descent parser for the part of a rule after the colon."""

    def __init__(self, text: str, place: str, names: dict[str, Node]) -> None:
        self._place, self._names = place, names
        self._pieces: list[tuple[str, str]] = []
        at, text = 0, text.rstrip()
        while at < len(text):
            if not (match := _PIECE.match(text, at)):
                raise self._error(
                    f"cannot read {quote(text[at:].strip())}; put punctuation in quotes"
                )
            self._pieces.append((str(match.lastgroup), match[0].strip()))
            at = match.end()
        self._pieces.reverse()

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._place}: {problem}")

    def _next_is(self, *signs: str) -> bool:
        return bool(self._pieces) and self._pieces[-1][0] == "sign" and self._pieces[-1][1] in signs

    def whole(self) -> Node:
        node = self._alternatives(0)
        if self._pieces:
            raise self._error(
                f"found a {self._pieces[-1][1]} that closes nothing; remove it, or quote it"
            )
        return node

    def _alternatives(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self._error(f"brackets may be nested at most {MAX_DEPTH} deep")
        options = [self._sequence(depth)]
        while self._next_is(",", "|"):
            self._pieces.pop()
            if self._pieces:  # A comma may end a list.
                options.append(self._sequence(depth))
        return options[0] if len(options) == 1 else Node("any", parts=tuple(options))

    def _sequence(self, depth: int) -> Node:
        items: list[Node] = []
        while self._pieces and not self._next_is(",", "|", ")", "]"):
            item = self._repeated(self._item(depth))
            # Adjacent words join into one phrase. Only a phrase's first word is checked for a
            # capital, so a capitalised word cannot join a phrase that starts in lower case.
            are_words = items and item.kind == items[-1].kind == "words"
            if are_words and (items[-1].text[0].isupper() or not item.text[0].isupper()):
                item = Node("words", f"{items.pop().text} {item.text}")
            items.append(item)
        if not items:
            raise self._error(
                'found nothing to match; write words, such as bị cáo, or "," for a comma'
            )
        return items[0] if len(items) == 1 else Node("all", parts=tuple(items))

    def _repeated(self, item: Node) -> Node:
        if not self._pieces or self._pieces[-1][0] != "repeat":
            return item
        text = self._pieces.pop()[1]
        counts = {"?": [0, 1], "+": [1, MAX_REPEATS], "*": [0, MAX_REPEATS]}.get(text)
        counts = counts or [int(each[:4]) for each in text[1:-1].split(",")]
        if not counts[0] <= counts[-1] <= MAX_REPEATS:
            raise self._error(f"in {text}, give a least and a most, up to {MAX_REPEATS}")
        return Node("repeat", parts=(item,), least=counts[0], most=counts[-1])

    def _item(self, depth: int) -> Node:
        kind, text = self._pieces.pop()
        if kind in ("word", "quoted"):
            words = _unquoted(text).strip()
            if words:
                return Node("words", words)
        elif kind == "name":
            if text.lower() not in self._names:
                raise self._error(
                    f"{text} is not defined; write {text} = word, word on a line above"
                )
            return self._names[text.lower()]
        elif kind == "shape":
            if (name := text[1:-1].lower()) not in SHAPES + EDGES:
                raise self._error(f"{text} is no shape; use one of <{'>, <'.join(SHAPES + EDGES)}>")
            return Node("edge" if name in EDGES else "shape", name)
        elif kind == "regex":
            try:
                re.compile(text[1:-1])
            except (re.error, OverflowError, RecursionError) as error:
                raise self._error(f"{text} is not a regular expression ({error})") from None
            return Node("regex", text[1:-1])
        elif text == "!" and self._pieces and not self._next_is("!"):
            return Node("not", parts=(self._item(depth + 1),))
        elif text in "([":
            inner = self._alternatives(depth + 1)
            if not self._next_is(closer := ")" if text == "(" else "]"):
                raise self._error(f"found a {text} with no {closer}; add one")
            self._pieces.pop()
            return Node("mark", parts=(inner,)) if text == "[" else Node("any", parts=(inner,))
        raise self._error(f"found {quote(text)} where a word should be; put punctuation in quotes")


def _unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, text) else text


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _read_rule(text: str, place: str, names: dict[str, Node]) -> Rule:
    head, colon, body = _HEAD.match(text).groups()  # type: ignore[union-attr]
    words = re.findall(
        f"{_QUOTED}|\\S+", re.sub(r"(?i)^not an entity\b", "not", head).replace(" %", "%")
    )
    if not (colon and words):
        raise InputError(f"{place}: found {quote(text)}; write a type, a colon and words: PER: Nam")
    types = (
        [words[0], *words[2:3]] if [word.lower() for word in words[1:2]] == ["then"] else words[:1]
    )
    *before, label = (
        NOTHING if each.lower() in ("not", "o") else _unquoted(each) for each in types
    )
    rule = Rule(
        text, place, label, "".join(before) or None, _PatternReader(body, place, names).whole()
    )
    for word in map(str.lower, words[2 * len(types) - 1 :]):
        if share := _SHARE.fullmatch(word):
            low = _number(share[2]) / 100
            rule = rule._replace(
                low=low, high=_number(share[3]) / 100 if share[3] else low if share[1] else 1
            )
        elif weight := _WEIGHT.fullmatch(word):
            rule = rule._replace(weight=_number(weight[1]))
        elif word in ("kl", "l2"):
            rule = rule._replace(penalty=word)
        else:
            raise InputError(
                f"{place}: {quote(word)} follows the type, but is no strength. If the type has "
                "spaces, put it in quotes; a strength is like 80%, 10-30%, =50%, x2, kl or l2"
            )
    if not 0 <= rule.low <= rule.high <= 1 or "|" in label:
        raise InputError(f"{place}: give one type, and shares from 0% to 100% with the lower first")
    return rule


def _normalise_punctuation(text: str) -> str:
    """Replace curly quotes, and full-width punctuation outside quotes, with their ASCII forms."""
    parts = text.replace("“", '"').replace("”", '"').split('"')
    return '"'.join(part if k % 2 else part.translate(_PLAIN_MARKS) for k, part in enumerate(parts))


def parse_rules(lines: Iterable[tuple[str, str]]) -> list[Rule]:
    """Parse (place, line) pairs into rules. A line `@name = ...` defines a list for later lines."""
    rules, names = [], dict[str, Node]()
    for place, line in lines:
        text = _normalise_punctuation(unicodedata.normalize("NFC", line).strip())
        if definition := _DEFINITION.fullmatch(text):
            names[definition[1].lower()] = Node(
                "any", parts=(_PatternReader(definition[2], place, names).whole(),)
            )
        else:
            rules.append(_read_rule(text, place, names))
    return rules
