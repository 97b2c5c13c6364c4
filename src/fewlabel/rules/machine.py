"""The kernels that match compiled rules against tokens. `matching.py` compiles the rules.

The matcher backtracks over a program that has no loops. It visits each instruction at most once at
each position, so no pattern can take exponential time.
"""

from typing import NamedTuple

import numpy as np

from fewlabel.runtime.arrays import I32, I64, U8, U64, Flags
from fewlabel.runtime.jit import helper, inline, int64, kernel
from fewlabel.text.hash_table import find_slot
from fewlabel.text.strings import multiply_add

# An instruction is one of these and an argument.
TEST, PHRASE, SPLIT, JUMP, OPEN, CLOSE, START, END, UNLESS, FORBID, MATCH = range(11)
# Flags for the words read so far: they are a whole phrase, always or if the first has a capital.
WHOLE, WHOLE_IF_CAPITAL = 1, 2
CAPITAL = 0  # The number of the test for a capital letter.
MAX_TOKENS = 64  # The longest match.


class Program(NamedTuple):
    """Rules compiled to instructions, with the phrases that they look for."""

    code: I32  # [instructions, 2]
    entries: I32  # Where each rule starts.
    roots: U64  # The key that each set of phrases starts from.
    slots: U64  # A hash table of the keys of all phrases and their prefixes.
    endings: U8  # The WHOLE flags of each key in that table.


class Words(NamedTuple):
    """The text to match, and what is known of each distinct word. Token t is word `ids[t]`."""

    bounds: I64
    ids: I32
    prints: U64  # [words, 2]
    tests: Flags  # [words, tests]
    openings: Flags  # [words, rules]: whether a match could start with it.


class Workspace(NamedTuple):
    """Scratch space for matching."""

    stack: I64  # [depth, 4]: instruction, position, and the marked tokens' first and end.
    visited: I64  # [instructions, MAX_TOKENS + 1]: the last attempt that came here.
    key: U64


@inline
def _push(
    workspace: Workspace, height: int, instruction: int, at: int, first: int, end: int
) -> int:
    workspace.stack[height, 0], workspace.stack[height, 1] = instruction, at
    workspace.stack[height, 2], workspace.stack[height, 3] = first, end
    return height + 1


@helper
def _attempt(
    program: Program,
    words: Words,
    workspace: Workspace,
    rule: int,
    origin: int,
    low: int,
    high: int,
) -> tuple[int, int, bool]:
    """Match one rule at the token `origin`, within the sequence from `low` to `high`.

    Return the first token and the end of the entity, and whether brackets marked it. The two are
    equal if there is no match.
    """
    stamp, limit = origin * len(program.entries) + rule + 1, min(high, origin + MAX_TOKENS)
    height = _push(workspace, int64(0), int64(program.entries[rule]), origin, int64(-1), int64(-1))
    while height:
        height -= 1
        here, at = workspace.stack[height, 0], workspace.stack[height, 1]
        first, end = workspace.stack[height, 2], workspace.stack[height, 3]
        while here >= 0 and workspace.visited[here, at - origin] != stamp:
            workspace.visited[here, at - origin] = stamp
            action, argument, here = program.code[here, 0], int64(program.code[here, 1]), here + 1
            if action == MATCH:
                return (first, end, True) if first >= 0 else (origin, at, False)
            if action == TEST:
                here = here if at < limit and words.tests[words.ids[at], argument] else -1
                at += 1
            elif action == PHRASE:
                workspace.key[0] = program.roots[argument]
                for t in range(at, limit):  # Longer matches are pushed later, and so tried first.
                    word = words.ids[t]
                    workspace.key[0] = multiply_add(
                        workspace.key[0], words.prints[word, 1], words.prints[word, 0]
                    )
                    row = (
                        int64(program.slots[find_slot(program.slots, workspace.key, int64(0)), 1])
                        - 1
                    )
                    if row < 0:
                        break
                    if program.endings[row] & (
                        WHOLE | WHOLE_IF_CAPITAL * words.tests[words.ids[at], CAPITAL]
                    ):
                        height = _push(workspace, height, here, t + 1, first, end)
                here = -1
            elif action == SPLIT or action == UNLESS:  # noqa: SIM109
                height = _push(workspace, height, argument, at, first, end)
            elif action == JUMP:
                here = argument
            elif action == FORBID:
                # A negated pattern matched: drop its bypass, and all that was pushed after it.
                while height and workspace.stack[height - 1, 0] != here:
                    height -= 1
                # The same words may be met again from another position, and must forbid again.
                for inside in range(argument + 1, here):
                    for offset in range(workspace.stack[height - 1, 1] - origin, at - origin + 1):
                        workspace.visited[inside, offset] = 0
                height, here = height - 1, -1
            elif action == OPEN:
                first = at
            elif action == CLOSE:
                end = at
            elif at != (low if action == START else high):
                here = -1
    return origin, origin, False


@kernel
def find_matches(
    program: Program, words: Words, workspace: Workspace, reached: I64, out: I64
) -> int:
    """Write a row to `out` for each match: its rule, first token, end, and whether bracketed.

    Return the number of matches, which may be more than `out` holds.
    """
    count = 0
    for s in range(len(words.bounds) - 1):
        low, high = words.bounds[s], words.bounds[s + 1]
        for t in range(low, high):
            openings = words.openings[words.ids[t]]
            for rule in range(len(openings)):
                if openings[rule]:
                    first, end, exact = _attempt(program, words, workspace, rule, t, low, high)
                    if reached[rule] <= first < end:
                        reached[rule] = end
                        if count < len(out):
                            out[count, 0] = rule
                            out[count, 1] = first
                            out[count, 2] = end
                            out[count, 3] = exact
                        count += 1
    return count


@kernel
def keep_earliest(matches: I64, is_firm: Flags, taken: Flags, kept: Flags) -> None:
    """Set `kept` to False for each firm rule's match that overlaps an earlier firm rule's."""
    for k in range(len(matches)):
        kept[k] = True
        if is_firm[matches[k, 0]]:
            for t in range(matches[k, 1], matches[k, 2]):
                kept[k] &= not taken[t]
            for t in range(matches[k, 1], matches[k, 2] if kept[k] else 0):
                taken[t] = True


def make_workspace(program: Program) -> Workspace:
    size = len(program.code)
    stack = np.empty((size * (MAX_TOKENS + 1) + 1, 4), np.int64)
    return Workspace(stack, np.zeros((size, MAX_TOKENS + 2), np.int64), np.empty(1, np.uint64))
