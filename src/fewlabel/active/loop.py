"""The question loop that people and simulations both drive: `learn`, `plan`, `ask`, `answer`."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fewlabel.active import doubts, learning, sentences, ssal
from fewlabel.active.pool import Pool
from fewlabel.active.questions import WORD, WORD_USES, Part, Question, Situation, has_two_labels
from fewlabel.crf.model import Model
from fewlabel.crf.parameters import Parameters
from fewlabel.features.rule_syntax import NOTHING, Rule
from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import I32, I64, ranges
from fewlabel.runtime.errors import require_choice
from fewlabel.semi.hits import AFTER, ANYWHERE, position_sets, type_named
from fewlabel.training.settings import CONTEXT

STRATEGIES: dict[str, Callable[[Situation, int], Iterator[Question]]] = {
    "auto": doubts.doubtful_stretches,
    "random": sentences.by_measure(None),
    "tte": sentences.by_measure(sentences.total_token_entropy),
    "lc": sentences.by_measure(sentences.least_confidence),
    "lc2": sentences.by_measure(sentences.normalised_confidence),
    "ssal": ssal.unsure_parts,
}
_HITS_A_RULE = 8  # Of a rule that is not firm, so many stand in for labels.


class Loop:
    """`learn` and `plan` may run in one thread while another asks and answers."""

    def __init__(
        self,
        pool: Pool,
        strategy: str = "auto",
        context: int = CONTEXT,
        seed: int = 0,
        threads: int = 1,
    ) -> None:
        require_choice("the strategy", strategy, STRATEGIES)
        self.pool, self.strategy, self.context = pool, strategy, context
        self._seed, self._threads, self._rng = seed, threads, np.random.default_rng(seed)
        model = pool.model
        self.unknown = len(model.labels)
        self._types = [NOTHING, *model.span_windows.tags.type_names]
        sets = [
            np.flatnonzero(position_sets(model.scheme, model.labels, kind)[position])
            for kind in self._types
            for position in (ANYWHERE, AFTER)
        ]
        self.masks = make_masks(np.full(len(pool), self.unknown, np.int32), self.unknown, sets)
        self.held_out = np.zeros(len(pool), np.bool_)  # Tokens that no question is to touch.
        self.dates = np.zeros(len(pool), np.int32)  # When each token was last answered.
        self.late_types: dict[str, int] = {}  # Those that were added after some date.
        self._passed = np.zeros(len(pool), np.bool_)
        self._asked: set[tuple[int, int, bytes]] = set()
        self._asked_words: set[int] = set()
        self.rules: Sequence[Rule] = ()
        self._hits: dict[str, I64] = {}
        self._late_hits: dict[str, I64] = {}
        self._queue: deque[Question] = deque()
        self._fit = (
            ssal.TwoModels(pool).fit
            if strategy == "ssal"
            else functools.partial(learning.fit, pool)
        )
        self.model = learning.fit(pool, self.masks, learning.ROUGH, seed)
        self.has_opinions = pool.prior is not None  # Whether the model's guesses mean anything.

    @property
    def said(self) -> I32:
        """For each token, the number of its label; `unknown`; or that of a set of labels."""
        return self.masks.ids

    def set_of(self, kind: str, position: int) -> int:
        """The set for a token that is of a type (ANYWHERE), or follows a span of it (AFTER)."""
        return self.unknown + 1 + 2 * self._types.index(kind) + (position == AFTER)

    def _key(self, part: Part) -> tuple[int, int, bytes]:
        """The same for the same words, wherever they stand."""
        words = self.pool.tokens.columns[0].ids[part.low : part.high]
        return part.first - part.low, part.end - part.low, words.tobytes()

    def _runs(self, rules: Sequence[Rule]) -> tuple[I64, I64]:
        firsts, ends = self.pool.hits(rules)
        return firsts, ends - firsts

    def _hits_of(self, rule: Rule) -> I64:
        if rule.text not in self._hits:
            firsts, lengths = self._runs([rule])
            some = np.random.default_rng(self._seed).permutation(len(firsts))[:_HITS_A_RULE]
            self._hits[rule.text] = ranges(firsts[some], lengths[some])
        return self._hits[rule.text]

    def _excuse(self, ids: I32, kind: str, since: int) -> None:
        """An O from before a type was added is not held against it, for words that now have it."""
        words, model = self.pool.tokens.columns[0], self.pool.model
        own = np.flatnonzero(self.masks.sets[self.set_of(kind, ANYWHERE)] == 0)
        rules = [
            rule for rule in self.pool.firm_rules if type_named(rule.label, self._types) == kind
        ]
        if kind not in self._late_hits:
            self._late_hits[kind] = ranges(*self._runs(rules)) if rules else own[:0]
        known = np.flatnonzero(ids < self.unknown)
        old = known[(ids[known] == model.label_numbers[NOTHING]) & (self.dates[known] <= since)]
        is_alike = np.isin(words.ids[old], words.ids[known[np.isin(ids[known], own)]])
        ids[old[is_alike | np.isin(old, self._late_hits[kind])]] = self.unknown

    def _evidence(self, said: I32, rules: Sequence[Rule]) -> Masks:
        """Some labels, and with them a few hits of each rule that the features do not show."""
        ids, is_free = said.copy(), np.pad(said == self.unknown, 1, constant_values=True)
        for kind, since in self.late_types.items():
            self._excuse(ids, kind, since)
        for rule in rules:
            kind = type_named(rule.label, self._types)
            if not rule.is_firm and rule.low > 0.5 and not rule.before and kind in self._types:
                hits = self._hits_of(rule)
                if (self.masks.sets[self.set_of(kind, ANYWHERE)] == 0).any():
                    hits = hits[is_free[hits] & is_free[hits + 1] & is_free[hits + 2]]
                    ids[hits] = self.set_of(kind, ANYWHERE)
        return self.masks._replace(ids=ids)

    def trained_on(
        self, said: I32, tolerance: float = learning.ROUGH, rules: Sequence[Rule] | None = None
    ) -> Parameters:
        return self._fit(
            self._evidence(said, self.rules if rules is None else rules),
            tolerance,
            self._seed,
            self._threads,
        )

    def learn(self, said: I32 | None = None, tolerance: float = learning.ROUGH) -> None:
        """Retrain. `said` is a copy of the labels, for when answers may come meanwhile."""
        said = self.said if said is None else said
        self.model = self.trained_on(said, tolerance)
        self.has_opinions = self.pool.prior is not None or has_two_labels(said, self.unknown)

    def _choose(self, budget: int, masks: Masks, strategy: str) -> deque[Question] | None:
        """None if it met only questions that were asked before, about the same words elsewhere."""
        closed = (masks.ids < self.unknown) | self._passed | self.held_out
        now = Situation(
            self.pool,
            self.model,
            masks,
            closed,
            set(self._asked_words),
            self.context,
            self._rng,
            self._threads,
        )
        chosen, keys, repeats = deque[Question](), set[tuple[int, int, bytes]](), False
        for question in STRATEGIES[strategy](now, budget):
            part = question.parts[0]
            if (key := self._key(part)) in self._asked and question.kind != WORD:
                self._passed[part.first : part.end] = repeats = True
            elif key not in keys:
                keys.add(key)
                chosen.append(question)
                if (budget := budget - question.labelled) <= 0:
                    break
        return None if repeats and not chosen else chosen

    def plan(self, budget: int, said: I32 | None = None, strategy: str | None = None) -> None:
        """Choose the next questions, which ask for about `budget` tokens in all."""
        masks = self.masks._replace(ids=self.said if said is None else said)
        while (chosen := self._choose(budget, masks, strategy or self.strategy)) is None:
            pass
        self._queue = chosen

    def is_open(self, question: Question) -> bool:
        part = question.parts[0]
        if question.kind == WORD:
            return self.pool.tokens.columns[0].ids[part.first] not in self._asked_words
        is_known = (self.said[part.first : part.end] < self.unknown).all()
        return not is_known and self._key(part) not in self._asked

    def ask(self, avoid: Callable[[Question], bool] = lambda _question: False) -> Question | None:
        """The best planned question that is still open, or None if it is time to plan again."""
        queue = self._queue
        while queue and not self.is_open(queue[0]):
            queue.popleft()
        return next((each for each in queue if self.is_open(each) and not avoid(each)), None)

    def close(self, question: Question) -> None:
        """It is never asked again, whether it was answered or skipped."""
        part = question.parts[0]
        if question.kind == WORD:
            self._asked_words.add(int(self.pool.tokens.columns[0].ids[part.first]))
        else:
            self._asked.add(self._key(part))
            self._passed[part.first : part.end] = True

    def reopen(self, question: Question) -> None:
        part = question.parts[0]
        if question.kind == WORD:
            self._asked_words.discard(int(self.pool.tokens.columns[0].ids[part.first]))
        else:
            self._asked.discard(self._key(part))
            self._passed[part.first : part.end] = False

    def uses_of(self, token: int) -> tuple[Part, ...]:
        """A token, and a few others with its word."""
        words, bounds = self.pool.tokens.columns[0].ids, self.pool.batch.bounds
        uses = list(
            dict.fromkeys([token, *np.flatnonzero(words == words[token])[:WORD_USES].tolist()])
        )
        return tuple(Part.around(bounds, use, use + 1, self.context) for use in uses[:WORD_USES])

    def answer(self, first: int, labels: I32) -> None:
        self.said[first : first + len(labels)] = labels

    def export(self, said: I32) -> Model:
        model = self.trained_on(said, learning.FINE)
        report = {
            "method": f"questions ({self.strategy})",
            "c": self.pool.c,
            "tokens": int((said < self.unknown).sum()),
        }
        return Model(replace(model, habits={"columns": model.width}).compacted(), report)
