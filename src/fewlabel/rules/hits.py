"""Turns rule matches into the tokens that they cover and the labels that those tokens may have."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.rules.files import Constraint, RuleSet
from fewlabel.rules.matching import Matcher, Matches
from fewlabel.rules.syntax import NOTHING
from fewlabel.runtime.arrays import I32, I64, Flags, offsets, owners, ranges
from fewlabel.runtime.errors import InputError
from fewlabel.text.class_names import class_key
from fewlabel.text.schemes import BEGIN, END, INSIDE, SINGLE, Scheme
from fewlabel.text.tokens import Tokens

# A token's position in a match. A rule without brackets does not say where the entity starts or
# ends, so its first token is ANYWHERE in the entity and the others are GOES_ON.
ANYWHERE, GOES_ON, FIRST, INNER, LAST, ALONE, AFTER = range(7)


def type_named(name: str, types: Sequence[str]) -> str:
    """Return the data's spelling of a rule's type or class, or `name` if the data has none."""
    if name in types:
        return name
    same_letters = (each for each in types if each.casefold() == name.casefold())
    same_key = (each for each in types if class_key(each) == class_key(name))
    return next(same_letters, None) or next(same_key, name)


def labels_of_type(scheme: Scheme, name: str, labels: Sequence[str]) -> list[str]:
    """Return all labels of a type under the scheme, spelled like those that `labels` has."""
    if name == NOTHING or not scheme.has_spans:
        return [name]
    example = next((label for label in labels if scheme.parse(label)[1] == name), f"B-{name}")
    return [scheme.with_role(example, role) for role in range(BEGIN, BEGIN + len(scheme.letters))]


def position_sets(scheme: Scheme, labels: Sequence[str], name: str) -> Flags:
    """Return flags [positions, labels]: the labels of a type that each position allows."""
    roles, types, names = scheme.tags(labels)
    name = type_named(name, names)
    is_of_type = types == (names.index(name) if name in names else -1 if name == NOTHING else -2)
    sets = np.tile(is_of_type, (AFTER + 1, 1))
    sets[AFTER] = True
    if name != NOTHING and scheme.has_spans:
        continues = np.isin(roles, (INSIDE, END))
        sets[GOES_ON] &= continues
        sets[AFTER] = ~(is_of_type & continues)
        ends = (END, SINGLE) if scheme.marks_ends else (INSIDE, BEGIN)
        for position, role in zip((FIRST, INNER, LAST, ALONE), (BEGIN, INSIDE, *ends), strict=True):
            if scheme.name != "iob1" or role != BEGIN:
                sets[position] &= roles == role
    return sets


class Hits(NamedTuple):
    """Parallel arrays with an entry for each token of each match."""

    rules: I64
    tokens: I64
    positions: I32


def token_hits(matches: Matches) -> Hits:
    lengths = matches.ends - matches.firsts
    starts, exact = offsets(lengths), matches.exact
    positions = np.repeat(np.where(exact, INNER, GOES_ON), lengths).astype(np.int32)
    positions[starts[1:][exact] - 1] = LAST
    positions[starts[:-1]] = np.where(exact, np.where(lengths == 1, ALONE, FIRST), ANYWHERE)
    return Hits(np.repeat(matches.rules, lengths), ranges(matches.firsts, lengths), positions)


def hits_after(matches: Matches, bounds: I64) -> Hits:
    """Return the token after each bracketed match, unless the match ends its sequence."""
    followed = matches.where(matches.exact & ~np.isin(matches.ends, bounds))
    return Hits(followed.rules, followed.ends, np.full(len(followed.ends), AFTER, np.int32))


def constraint_tokens(constraints: Sequence[Constraint], tokens: Tokens) -> list[I64]:
    """Return the tokens that have each constraint's feature. In columns, that is the word."""
    given = tokens.attributes
    column = given.names if given else tokens.columns[0]
    places = owners(given.starts) if given else np.arange(len(tokens))
    wanted: Mapping[str, int] = {each.feature: k for k, each in enumerate(constraints)}
    which = np.array([wanted.get(value, -1) for value in column.values], np.int64)[column.ids]
    pairs = np.unique(which[which >= 0] * len(tokens) + places[which >= 0])
    cuts = pairs.searchsorted(np.arange(1, len(constraints)) * len(tokens))
    return np.split(pairs % len(tokens), cuts)[: len(constraints)]


class RuleHits(NamedTuple):
    """The matches of a rule set's rules, and the tokens of its constraints, in one text."""

    matches: Matches | None
    constraint_tokens: list[I64]

    @classmethod
    def find(cls, rules: RuleSet | None, tokens: Tokens) -> RuleHits:
        matches, places = None, []
        if rules and rules.rules:
            if not tokens.columns:
                raise InputError(
                    f"{rules.rules[0].place}: these rules need words, and the data lists features; "
                    "write them as Mallet's constraints"
                )
            matches = Matcher(rules.rules).find(tokens.columns[0], tokens.bounds)
        if rules and rules.constraints:
            places = constraint_tokens(rules.constraints, tokens)
        return cls(matches, places)
