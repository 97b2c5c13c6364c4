"""`fewlabel.simulate`: active learning with gold labels in place of a person."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabel.active.loop import STRATEGIES, Loop
from fewlabel.active.pool import FINE, Source
from fewlabel.active.questions import WORD, Question
from fewlabel.formats.arguments import Data
from fewlabel.formats.labelled import labelled_items, read_labelled, require_reading_options_apply
from fewlabel.formats.reading import Reading
from fewlabel.rules.files import RuleSet, Sources, load_word_rules
from fewlabel.rules.hits import type_named
from fewlabel.rules.syntax import NOTHING, parse_rules
from fewlabel.runtime.arrays import I32
from fewlabel.runtime.errors import InputError, count, log, quote, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.threads import thread_count
from fewlabel.text.documents import Repairs
from fewlabel.text.judgements import word_rule
from fewlabel.text.scoring import score_labels
from fewlabel.text.spans import find_spans
from fewlabel.text.tokens import Column, Corpus
from fewlabel.training.labels import read_gold, repaired
from fewlabel.training.options import CONTEXT, TrainOptions
from fewlabel.training.spec import ModelSpec, choose_spec, suitable_preset

_TOKENS_A_RETRAINING = 0.1  # Retrain when the labels have grown by this share.
_LEAST_BATCH = 20


class _Person:
    """A simulated person. Only this class sees the gold labels, and it counts its work."""

    def __init__(self, loop: Loop, gold: I32, whole_spans: bool) -> None:
        self._loop, self._gold, self._whole_spans = loop, gold, whole_spans
        self.labelled = self.shown = self.questions = 0

    def _widened(self, question: Question) -> Question:
        """Widen a question to every true or guessed span that it touches, as the page does."""
        loop, (part,) = self._loop, question.parts
        s = int(loop.pool.sequence_of[part.first])
        batch, low = loop.pool.batch.part(s, s + 1), int(loop.pool.batch.bounds[s])
        guess = loop.model.lattice(batch).best_paths(None, 1).labels[0]
        first, end = part.first - low, part.end - low
        for labels in (guess, self._gold[low : low + len(guess)] % loop.unknown):
            spans = find_spans(loop.model.span_windows.tags, labels, batch.bounds)
            own = spans.where((spans.starts < end) & (spans.ends > first))
            first, end = int(own.starts.min(initial=first)), int(own.ends.max(initial=end))
        first, end = first + low, end + low
        wider = part._replace(
            low=min(part.low, first), first=first, end=end, high=max(part.high, end)
        )
        return question._replace(parts=(wider,))

    def _answer_word(self, question: Question) -> None:
        model = self._loop.pool.model
        labels = [self._gold[part.first] for part in question.parts]
        kinds = {model.scheme.parse(model.labels[k])[1] for k in labels if k < len(model.labels)}
        if len(kinds) == 1:
            words = self._loop.pool.tokens.columns[0]
            rule = word_rule(
                words.values[words.ids[question.parts[0].first]], kinds.pop() or NOTHING
            )
            self._loop.rules = [*self._loop.rules, *parse_rules([("an answer", rule)])]

    def answer(self, question: Question) -> None:
        self._loop.close(question)
        if question.kind == WORD:
            self._answer_word(question)
        else:
            if self._whole_spans and len(question.parts) == 1:
                question = self._widened(question)
            for part in question.parts:
                self._loop.answer(part.first, self._gold[part.first : part.end])
        self.labelled += question.labelled
        self.shown += question.shown
        self.questions += 1

    def work_until(self, tokens: int, strategy: str | None = None) -> bool:
        """Answer until this many tokens are labelled. Return whether there was any question."""
        before = self.questions
        self._loop.plan(tokens - self.labelled, strategy=strategy)
        while self.labelled < tokens and (question := self._loop.ask()):
            self.answer(question)
        return self.questions > before


def _filled(corpus: Corpus) -> Corpus:
    return Corpus(replace(corpus.tokens, bounds=np.unique(corpus.tokens.bounds)), corpus.labels)


def _require_ranges(step: float, start: float, rounds: int, context: int, seed: int) -> None:
    if not (0 < step <= 1 and 0 <= start <= 1):
        raise InputError(
            f"step is {step} and start is {start}; give shares of the pool, as in 0.02"
        )
    if rounds < 1 or min(context, seed) < 0:
        raise InputError("give at least one round, and a context and a seed that are 0 or more")


def _require_acting_rules(rules: RuleSet, types: Sequence[str]) -> None:
    """The loop learns from a rule that gives one of the data's types to most of its matches."""
    known = [NOTHING, *types]
    idle = [
        rule
        for rule in rules.rules
        if rule.before or rule.low <= 0.5 or type_named(rule.label, known) not in known
    ]
    if idle:
        message = (
            f"{idle[0].place}: {len(idle):,} of {count(len(rules.rules), 'rule')} would have no "
            "effect; a rule must give over 50% of its matches a type that the data has "
            f"({quote(', '.join(types), 100)})"
        )
        if len(idle) == len(rules.rules):
            raise InputError(message)
        log.warning(message)


def simulate(
    train: Data,
    test: Data,
    *,
    strategy: str = "auto",
    step: float = 0.02,
    rounds: int = 10,
    start: float = 0.0,
    once_a_round: bool = False,
    whole_spans: bool = False,
    context: int = CONTEXT,
    rules: Sources | None = None,
    encoder: PathLike | None = None,
    preset: str | None = None,
    clusters: bool | None = None,
    threads: int | None = None,
    seed: int = 0,
    watch: Callable[[dict[str, Any]], object] | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Ask about `train`, answer from its labels, and score on `test` after each round.

    The options are those of `fewlabel simulate`. `watch` is given each round as it ends.
    """
    require_choice("the strategy", strategy, STRATEGIES)
    _require_ranges(step, start, rounds, context, seed)
    how, repairs, is_auto = Reading(**reading), Repairs(), strategy == "auto"
    train, test = labelled_items(train, None), labelled_items(test, None)
    require_reading_options_apply([*train, *test], how)
    given = None if rules is None else load_word_rules(rules, how.encoding)
    options = TrainOptions(encoder=encoder, threads=threads, seed=seed)
    data, notes = read_labelled(train, None, how, repairs), Repairs()
    spec, corpus = choose_spec(options, None, None, data, lambda cut: data.corpus(cut, notes))
    held_out = read_labelled(test, None, how, repairs).corpus(spec.tokeniser, repairs)
    repairs.report()
    notes.report()
    if spec.preset is None:
        raise InputError("questions are about words, and this data lists features; give its text")
    scheme = spec.scheme
    corpus = _filled(repaired(corpus, scheme) if scheme.has_spans else corpus)
    # The learner is told which labels there are, as a person knows what they look for.
    gold = read_gold(corpus, scheme, constrained=True)
    has_fields = scheme.has_spans and NOTHING not in gold.labels
    preset = preset or suitable_preset(corpus.tokens.columns[0], has_fields, few_labels=is_auto)
    spec = ModelSpec.of_preset(preset, scheme, spec.tokeniser)
    source = Source.of(corpus.tokens, spec, options, is_auto if clusters is None else clusters)
    pool = source.pool(gold.labels, given)
    pool.teach()
    if given:
        _require_acting_rules(given, pool.model.span_windows.tags.type_names)
    loop = Loop(pool, strategy, context, seed, thread_count(threads))
    loop.rules = given.rules if given else ()
    person = _Person(loop, np.minimum(gold.masks.ids, loop.unknown), whole_spans)
    test_batch, results = pool.model.batch(held_out.tokens), list[dict[str, Any]]()

    for number in range(rounds):
        started, before, is_start = time.perf_counter(), person.questions, start and not number
        share = start + step * number if start else step * (number + 1)
        goal = min(len(pool), math.ceil(share * len(pool) - 1e-9))
        while person.labelled < goal:
            batch = max(_LEAST_BATCH, int(_TOKENS_A_RETRAINING * person.labelled))
            retrains = is_auto and not (once_a_round or is_start)
            until = min(goal, person.labelled + batch) if retrains else goal
            if not person.work_until(until, "random" if is_start else None):
                break
            if retrains and person.labelled < goal:
                loop.learn()
        if person.questions == before:
            if person.labelled < goal or goal == len(pool):
                break
            continue  # One long sentence has overrun this round's share.
        loop.learn(tolerance=FINE)
        predicted = Column(
            loop.model.lattice(test_batch).best_paths(None, 1).labels[0], gold.labels
        )
        scores = score_labels(held_out.labels, predicted, test_batch.bounds, scheme)
        results.append(
            {
                "labelled": person.labelled / len(pool),
                "shown": person.shown / len(pool),
                "questions": person.questions,
                "f1": scores.f1,
                "seconds": time.perf_counter() - started,
            }
        )
        if watch:
            watch(results[-1])
    return {"strategy": strategy, "preset": preset, "tokens": len(pool), "rounds": results}
