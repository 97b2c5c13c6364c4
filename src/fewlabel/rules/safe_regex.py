"""Keeps the regular expressions in rules from running for a long time.

`re` backtracks, and a match cannot be interrupted from another thread. So a token is matched in
this process only if it is too short to take long, whatever it holds. Longer tokens are matched in a
child process with a time limit. The `regex` library has timeouts, but it is slower, and its `\\w`
and `\\s` differ, which would change what saved rules match.
"""

import bisect
import functools
import math
import re
import sys
from collections.abc import Iterator, Sequence
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any
lazy import json
lazy import subprocess

from fewlabel.rules.syntax import Rule
from fewlabel.runtime.errors import InputError, quote

_MAX_STEPS = 1e6  # For one token in this process: about 20 ms.
_LONGEST_TOKEN = 2**20
_SECONDS, _SECONDS_PER_TOKEN = 1.0, 1e-4
_TRIAL_REPEATS, _TRIAL_LENGTH = 48, 96
_CHILD = """
import faulthandler, json, re, sys
pattern, tokens, seconds = json.load(sys.stdin)
faulthandler.dump_traceback_later(seconds, exit=True)
print(json.dumps([bool(found) for found in map(re.compile(pattern).fullmatch, tokens)]))
"""


class SlowRuleError(InputError):
    """A rule's regular expression ran past the time limit."""


def _parts(argument: Any) -> Iterator[Any]:
    """Yield the patterns directly inside a group, a choice, a repeat or an assertion."""
    if isinstance(argument, _parser.SubPattern):
        yield argument
    elif isinstance(argument, tuple | list):
        for each in argument:
            yield from _parts(each)


def _ways(pattern: Any, length: int) -> float:
    """Return an upper bound on the number of ways that `re` tries on a token of this length."""
    total = 1.0
    for operation, argument in pattern:
        ways = sum(_ways(part, length) for part in _parts(argument)) or 1.0
        if operation.name.endswith("_REPEAT"):
            least, most, body = argument
            width = body.getwidth()[0]
            turns = min(most, length // width if width else least + length + 1)
            exponent = min(turns * math.log(ways), 2 * math.log(_MAX_STEPS))
            ways = math.exp(exponent) * (max(0, turns - least) + 1)
        total = min(total * ways, 2 * _MAX_STEPS)
    return total


@functools.lru_cache(1024)
def safe_length(pattern: str) -> int:
    """Return the length up to which no token can make this expression slow, or -1."""
    tree = _parser.parse(pattern)
    return bisect.bisect(range(_LONGEST_TOKEN), _MAX_STEPS, key=lambda n: _ways(tree, n)) - 1


def match_with_time_limit(pattern: str, tokens: Sequence[str], place: str) -> list[bool]:
    """Return whether the expression matches each whole token. `place` names the rule in errors."""
    seconds = _SECONDS + _SECONDS_PER_TOKEN * len(tokens)
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _CHILD],
        input=json.dumps([pattern, tokens, seconds]).encode(),
        capture_output=True,
    )
    if done.stderr.count(b"Timeout ("):
        raise SlowRuleError(
            f"{place}: the regular expression {quote(f'/{pattern}/')} takes too long on a word of "
            f"up to {max(map(len, tokens)):,} characters; rewrite it so that it can match a word "
            "in only one way, as in /a+/ for /(a+)+/"
        )
    done.check_returncode()
    return list(json.loads(done.stdout))


def _example(pattern: Any, alphabet: str) -> str:
    """Return a short string that a parsed pattern is likely to match."""
    text = ""
    for operation, argument in pattern:
        if operation.name == "LITERAL":
            text += chr(argument)
        elif operation.name in ("IN", "ANY", "NOT_LITERAL", "CATEGORY"):
            one_character = _compiler.compile(
                _parser.SubPattern(pattern.state, [(operation, argument)])
            )
            text += next(filter(one_character.match, alphabet), "")
        elif not operation.name.startswith("ASSERT") and (body := next(_parts(argument), None)):
            times = argument[0] if operation.name.endswith("_REPEAT") else 1
            text += _example(body, alphabet) * min(times, _TRIAL_LENGTH)
    return text[:_TRIAL_LENGTH]


def example_match(pattern: str) -> str:
    """Return a short string that a regular expression is likely to match."""
    return _example(_parser.parse(pattern), f"aA0{pattern} -")


def _repeats(pattern: Any, alphabet: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield, for each repeat in a pattern, text that leads up to it and text that it repeats."""
    for k, (operation, argument) in enumerate(pattern):
        for body in _parts(argument):
            before = prefix + _example(pattern[:k], alphabet)
            if operation.name.endswith("_REPEAT"):
                yield before, _example(body, alphabet)
            yield from _repeats(body, alphabet, before)


def _trial_tokens(pattern: str) -> list[str]:
    """Return words that are slow to match if the expression backtracks badly.

    Each repeats one piece many times, and most then end in a way that makes the match fail.
    """
    alphabet = f"aA0{pattern} -"
    runs = {("", unit) for unit in (*alphabet, *re.findall(r"\w+", pattern))}
    runs.update(_repeats(_parser.parse(pattern), alphabet))
    return [
        prefix + (unit * _TRIAL_REPEATS)[:_TRIAL_LENGTH] + ending
        for prefix, unit in sorted(runs)
        for ending in ("", "\0", "\n\n")
    ]


def regexes_in(rules: Sequence[Rule]) -> dict[str, str]:
    """Map each regular expression to the place of the first rule that uses it."""
    places, seen = dict[str, str](), set[int]()
    for rule in rules:
        waiting = [rule.pattern]
        while waiting:
            node = waiting.pop()
            if node.kind == "regex":
                places.setdefault(node.text, rule.place)
            elif node.parts and id(node) not in seen:  # Many rules may share one list.
                seen.add(id(node))
                waiting += node.parts
    return places


def require_quick_regexes(rules: Sequence[Rule]) -> None:
    """Refuse a rule whose regular expression is slow on words that are made to test it."""
    for pattern, place in regexes_in(rules).items():
        if safe_length(pattern) < 2 * _TRIAL_LENGTH:
            match_with_time_limit(pattern, _trial_tokens(pattern), place)
