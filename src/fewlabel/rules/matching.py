"""Compiles parsed rules into a program for `machine.py`, and finds their matches in tokens."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.rules import machine
from fewlabel.rules.safe_regex import (
    match_with_time_limit,
    regexes_in,
    require_quick_regexes,
    safe_length,
)
from fewlabel.rules.syntax import NOTHING, Node, Rule
from fewlabel.runtime.arrays import I64, Flags, ranges
from fewlabel.runtime.errors import TooBigError
from fewlabel.text.documents import batches
from fewlabel.text.folding import fold, fold_all
from fewlabel.text.hash_table import hash_table, keys_of
from fewlabel.text.strings import fingerprints, pack
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Column

type _Test = Callable[[str], object]

MAX_INSTRUCTIONS = 100_000
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_PIECES = re.compile(f"[^\\W_{_UNSPACED}]+|[^\\s_]")
_SHAPES: dict[str, _Test] = {
    "capital": lambda text: text[:1].isupper(),
    "caps": str.isupper,
    "lower": lambda text: text[:1].islower(),
    "number": lambda text: text[:1].isdigit(),
    "word": lambda text: text[:1].isalnum(),
    "punct": lambda text: not text[:1].isalnum(),
    "any": lambda _text: True,
}


def _pieces(folded: str) -> list[str]:
    """Split a word or phrase into lower-case pieces, so that rules match under any tokeniser."""
    return _PIECES.findall(folded.lower()) or [folded]


class Matches(NamedTuple):
    """Parallel arrays of matches, sorted by rule. Each covers tokens `first` to `end - 1`."""

    rules: I64
    firsts: I64
    ends: I64
    exact: Flags  # Whether brackets gave the entity's bounds.

    def where(self, chosen: Flags) -> Matches:
        return Matches(
            self.rules[chosen], self.firsts[chosen], self.ends[chosen], self.exact[chosen]
        )


class _Regex(NamedTuple):
    pattern: str
    place: str
    safe_length: int


def _phrases_in(node: Node) -> list[str] | None:
    """Return a node's phrases if it is only a choice among phrases, and otherwise None."""
    if node.kind != "any":
        return [node.text] if node.kind == "words" else None
    lists = [_phrases_in(part) for part in node.parts]
    return None if None in lists else [phrase for each in lists for phrase in each or ()]


class _Compiler:
    """Translates rule patterns into instructions, and numbers their tests and phrase sets."""

    def __init__(self) -> None:
        self.code: list[list[int]] = []
        self.tests: dict[Node, int] = {Node("shape", "capital"): machine.CAPITAL}
        self.sets: dict[tuple[str, ...], int] = {}
        self.place = ""

    def emit(self, action: int, argument: int = 0) -> int:
        if len(self.code) >= MAX_INSTRUCTIONS:
            raise TooBigError(
                f"{self.place}: the rules are too intricate; repeat fewer groups within groups"
            )
        self.code.append([action, argument])
        return len(self.code) - 1

    def _patch_jumps(self, jumps: Sequence[int]) -> None:
        """Make these jumps lead to the next instruction to be emitted."""
        for jump in jumps:
            self.code[jump][1] = len(self.code)

    def add(self, node: Node) -> None:
        if (phrases := _phrases_in(node)) is not None:
            self.emit(machine.PHRASE, self.sets.setdefault(tuple(phrases), len(self.sets)))
        elif node.kind in ("shape", "regex"):
            self.emit(machine.TEST, self.tests.setdefault(node, len(self.tests)))
        elif node.kind == "edge":
            self.emit(machine.START if node.text == "start" else machine.END)
        elif node.kind == "all":
            for part in node.parts:
                self.add(part)
        elif node.kind == "any":
            self._add_choice(node)
        elif node.kind == "repeat":
            exits = []
            for turn in range(node.most):
                exits += [self.emit(machine.SPLIT)] if turn >= node.least else []
                self.add(node.parts[0])
            self._patch_jumps(exits)
        elif node.kind == "not":
            bypass = self.emit(machine.UNLESS)
            self.add(node.parts[0])
            self.emit(machine.FORBID, bypass)
            self._patch_jumps([bypass])
        else:
            self.emit(machine.OPEN)
            self.add(node.parts[0])
            self.emit(machine.CLOSE)

    def _add_choice(self, node: Node) -> None:
        listed = [part for part in node.parts if _phrases_in(part) is not None]
        options = [part for part in node.parts if _phrases_in(part) is None]
        options += [Node("any", parts=tuple(listed))] if listed else []
        exits = []
        for option in options[:-1]:
            split = self.emit(machine.SPLIT)
            self.add(option)
            exits.append(self.emit(machine.JUMP))
            self._patch_jumps([split])
        self.add(options[-1])
        self._patch_jumps(exits)

    def openings(self, entry: int) -> set[tuple[int, int]]:
        """Return the instructions that could consume the first token of a match."""
        openings, seen, waiting = set(), set(), [entry]
        while waiting:
            if (here := waiting.pop()) in seen:
                continue
            seen.add(here)
            action, argument = self.code[here]
            if action in (machine.TEST, machine.PHRASE):
                openings.add((action, argument))
            elif action != machine.MATCH:
                waiting += (
                    [argument] if action in (machine.SPLIT, machine.JUMP, machine.UNLESS) else []
                )
                waiting += [] if action in (machine.JUMP, machine.UNLESS) else [here + 1]
        return openings


class Matcher:
    """Rules, compiled once. Where firm rules overlap, the one written first wins."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules, compiler, entries = rules, _Compiler(), []
        for rule in rules:
            compiler.place = rule.place
            entries.append(len(compiler.code))
            compiler.add(rule.pattern)
            compiler.emit(machine.MATCH)
        self._tests = [
            _SHAPES[node.text] if node.kind == "shape" else re.compile(node.text).fullmatch
            for node in compiler.tests
        ]
        regex_places = regexes_in(rules)
        self._regexes = {
            k: _Regex(node.text, regex_places[node.text], safe_length(node.text))
            for node, k in compiler.tests.items()
            if node.kind == "regex"
        }
        self._safe_length = min((each.safe_length for each in self._regexes.values()), default=None)
        endings: dict[str, int] = {}
        first_words: list[set[str]] = [set() for _ in compiler.sets]
        for phrases, root in compiler.sets.items():
            for phrase in phrases:
                key, pieces = str(root), _pieces(fold(phrase))
                first_words[root].add(pieces[0])
                for piece in pieces:
                    endings.setdefault(key := f"{key} {piece}", 0)
                endings[key] |= machine.WHOLE_IF_CAPITAL if phrase[0].isupper() else machine.WHOLE
        self._program = machine.Program(
            np.array(compiler.code, np.int32).reshape(-1, 2),
            np.array(entries, np.int32),
            keys_of(pack([str(root) for root in compiler.sets.values()])),
            hash_table(keys_of(pack(list(endings))), len(endings)),
            np.array(list(endings.values()), np.uint8),
        )
        self._first_words = {word: k for k, word in enumerate(set().union(*first_words), 1)}
        self._word_opens = np.zeros((len(self._first_words) + 1, len(rules)), np.bool_)
        self._test_opens = np.zeros((len(self._tests), len(rules)), np.float32)
        for number, entry in enumerate(entries):
            for action, argument in compiler.openings(entry):
                if action == machine.TEST:
                    self._test_opens[argument, number] = 1
                else:
                    self._word_opens[
                        [self._first_words[word] for word in first_words[argument]], number
                    ] = True
        self._is_firm = np.array([rule.is_firm for rule in rules], np.bool_)
        self._describe = functools.lru_cache(1 << 16)(self._describe_word)

    def _describe_word(
        self, folded: str, tests: Sequence[_Test] | None = None
    ) -> tuple[str, int, bytes]:
        """Return a word's lookup key, its number among phrases' first words, and its tests."""
        pieces = _pieces(folded)
        passed = bytes(bool(test(folded)) for test in tests or self._tests)
        return " " + " ".join(pieces), self._first_words.get(pieces[0], 0), passed

    def _describe_all(self, words: Sequence[str]) -> list[tuple[str, int, bytes]]:
        """Describe each word, with a time limit for those that could make a regex slow."""
        limit = self._safe_length
        if limit is None or max(map(len, words), default=-1) <= limit:
            return list(map(self._describe, words))
        long, tests = list({word for word in words if len(word) > limit}), list(self._tests)
        for k, (pattern, place, safe) in self._regexes.items():
            if max(map(len, long)) > safe:
                passed = match_with_time_limit(pattern, long, place)
                tests[k] = dict(zip(long, passed, strict=True)).get
        return [
            self._describe_word(word, tests) if len(word) > limit else self._describe(word)
            for word in words
        ]

    def require_quick(self) -> None:
        """Refuse a regular expression that is slow on words made to test it."""
        require_quick_regexes(self.rules)

    def require_quick_on(self, texts: Sequence[str]) -> None:
        """Refuse a regular expression that is slow on some word of these texts."""
        for batch in batches(texts if self._regexes else ()):
            words = Tokeniser().segment(batch).column().values
            self._describe_all(fold_all(words))

    def find(self, column: Column, bounds: I64) -> Matches:
        """Return the matches in the words `column`, whose sequences start at `bounds`."""
        described = self._describe_all(fold_all(column.values))
        keys, firsts, passed = ([each[k] for each in described] for k in range(3))
        tests = np.frombuffer(bytearray(b"".join(passed)), np.bool_).reshape(-1, len(self._tests))  # type: ignore[arg-type]
        openings = self._word_opens[np.array(firsts, np.int64)] | (tests @ self._test_opens > 0)
        words = machine.Words(bounds, column.ids, fingerprints(pack(keys)), tests, openings)  # type: ignore[arg-type]
        size = 2 * len(column.ids)
        while True:
            out, reached = np.empty((size, 4), np.int64), np.zeros(len(self.rules), np.int64)
            count = machine.find_matches(
                self._program, words, machine.make_workspace(self._program), reached, out
            )
            if count <= size:
                break
            size = count
        matches = out[np.argsort(out[:count, 0].astype(np.int32), kind="stable")]
        kept = np.empty(count, np.bool_)
        machine.keep_earliest(matches, self._is_firm, np.zeros(len(column.ids), np.bool_), kept)
        rules, starts, ends, exact = matches[kept].T
        return Matches(rules, starts, ends, exact > 0)

    @functools.cached_property
    def mark_names(self) -> list[str]:
        """The values that `mark` gives: `1 + 2 k` starts a match of rule k, `2 + 2 k` goes on."""
        return ["-"] + [
            f"{NOTHING if rule.label == NOTHING else f'{letter}-{rule.mark}'} {number}"
            for number, rule in enumerate(self.rules)
            for letter in "BI"
        ]

    def mark(self, column: Column, bounds: I64) -> Column:
        """Return a column with, for each token, the label and number of its firm rule, or "-"."""
        matches = self.find(column, bounds)
        matches = matches.where(self._is_firm[matches.rules])
        lengths, ids = matches.ends - matches.firsts, np.zeros(len(column.ids), np.int32)
        ids[ranges(matches.firsts, lengths)] = np.repeat(2 + 2 * matches.rules, lengths)
        ids[matches.firsts] -= 1
        used = np.bincount(ids) > 0
        names = [self.mark_names[k] for k in np.flatnonzero(used).tolist()]
        return Column((np.cumsum(used, dtype=np.int32) - 1)[ids], names)
