"""The active-learning loop: retrain, choose questions, ask one, record its answer.

The annotation page and `simulate` both drive it, through `learn`, `plan`, `ask` and `answer`.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fewlabel.active import doubts, sentences, ssal
from fewlabel.active.pool import ROUGH, Pool
from fewlabel.active.questions import WORD, WORD_USES, LoopState, Part, Question, has_two_labels
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Masks
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.arrays import I32
from fewlabel.runtime.errors import require_choice
from fewlabel.training.answers import TokenAnswers
from fewlabel.training.options import CONTEXT

STRATEGIES: dict[str, Callable[[LoopState, int], Iterator[Question]]] = {
    "auto": doubts.doubtful_stretches,
    "random": sentences.by_measure(None),
    "tte": sentences.by_measure(sentences.total_token_entropy),
    "lc": sentences.by_measure(sentences.least_confidence),
    "lc2": sentences.by_measure(sentences.normalised_confidence),
    "ssal": ssal.unsure_parts,
}


class Loop:
    """The state of active learning on one pool.

    `learn` and `plan` may run in one thread while another asks and answers.
    """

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
        self._threads, self._rng, model = threads, np.random.default_rng(seed), pool.model
        words = pool.tokens.columns[0]
        self.answers = TokenAnswers(words, model.scheme, model.labels, pool.hits, seed)
        self.unknown = self.answers.unknown
        self.masks = Masks(self.answers.ids, self.answers.sets)
        self.rules: Sequence[Rule] = ()
        self.held_out = np.zeros(len(pool), np.bool_)  # Tokens that no question is to touch.
        self._passed = np.zeros(len(pool), np.bool_)
        self._asked: set[tuple[int, int, bytes]] = set()
        self._asked_words: set[int] = set()
        self._queue: deque[Question] = deque()
        self._fit = ssal.TwoModels(pool).fit if strategy == "ssal" else pool.fit
        self.model = pool.fit(self.masks, ROUGH)
        self.has_opinions = pool.has_rules  # Whether the model's guesses mean anything.

    @property
    def label_ids(self) -> I32:
        """For each token, the number of its label; `unknown`; or that of a set of labels."""
        return self.answers.ids

    def _key(self, part: Part) -> tuple[int, int, bytes]:
        """Return a key that is equal for questions about the same words in the same context."""
        words = self.pool.tokens.columns[0].ids[part.low : part.high]
        return part.first - part.low, part.end - part.low, words.tobytes()

    def trained_on(
        self, label_ids: I32, rules: Sequence[Rule], tolerance: float = ROUGH
    ) -> Parameters:
        """Train a model afresh on other answers than the loop's own."""
        return self.pool.fit(self.answers.masks(label_ids, rules), tolerance)

    def learn(self, label_ids: I32 | None = None, tolerance: float = ROUGH) -> None:
        """Retrain. `label_ids` is a copy of the labels, for when answers may come meanwhile."""
        label_ids = self.label_ids if label_ids is None else label_ids
        self.model = self._fit(self.answers.masks(label_ids, self.rules), tolerance, self.model)
        self.has_opinions = self.pool.has_rules or has_two_labels(label_ids, self.unknown)

    def _choose(self, budget: int, masks: Masks, strategy: str) -> deque[Question] | None:
        """Choose questions. Return None if all repeated earlier ones, so that it must try again."""
        closed = (masks.ids < self.unknown) | self._passed | self.held_out
        state = LoopState(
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
        for question in STRATEGIES[strategy](state, budget):
            part = question.parts[0]
            if (key := self._key(part)) in self._asked and question.kind != WORD:
                self._passed[part.first : part.end] = repeats = True
            elif key not in keys:
                keys.add(key)
                chosen.append(question)
                if (budget := budget - question.labelled) <= 0:
                    break
        return None if repeats and not chosen else chosen

    def plan(self, budget: int, label_ids: I32 | None = None, strategy: str | None = None) -> None:
        """Choose the next questions, which ask for about `budget` tokens in all."""
        masks = self.masks._replace(ids=self.label_ids if label_ids is None else label_ids)
        while (chosen := self._choose(budget, masks, strategy or self.strategy)) is None:
            pass
        self._queue = chosen

    def is_open(self, question: Question) -> bool:
        part = question.parts[0]
        if question.kind == WORD:
            return self.pool.tokens.columns[0].ids[part.first] not in self._asked_words
        is_known = (self.label_ids[part.first : part.end] < self.unknown).all()
        return not is_known and self._key(part) not in self._asked

    def ask(self, avoid: Callable[[Question], bool] = lambda _question: False) -> Question | None:
        """Return the best planned question that is still open, or None if there is none left."""
        queue = self._queue
        while queue and not self.is_open(queue[0]):
            queue.popleft()
        return next((each for each in queue if self.is_open(each) and not avoid(each)), None)

    def close(self, question: Question) -> None:
        """Mark a question as answered or skipped, so that it is not asked again."""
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
        """Return a token and a few other uses of its word, each with its context."""
        words, bounds = self.pool.tokens.columns[0].ids, self.pool.batch.bounds
        uses = list(
            dict.fromkeys([token, *np.flatnonzero(words == words[token])[:WORD_USES].tolist()])
        )
        return tuple(Part.around(bounds, use, use + 1, self.context) for use in uses[:WORD_USES])

    def answer(self, first: int, labels: I32) -> None:
        self.label_ids[first : first + len(labels)] = labels
