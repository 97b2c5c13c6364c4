"""`fewlabel.train_classifier`"""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabel.classify import keys
from fewlabel.classify.auto import Learner
from fewlabel.classify.classifier import MAX_CLASSES, Classifier
from fewlabel.classify.examples import one_spelling, read_examples, require_labels
from fewlabel.classify.features import Featuriser
from fewlabel.classify.scaling import plain_scales
from fewlabel.classify.svm import Linear
from fewlabel.classify.voting import VOTES
from fewlabel.features.rule_syntax import Rule
from fewlabel.formats.labelled import Data, as_list
from fewlabel.formats.reading import Reading
from fewlabel.formats.texts import Text
from fewlabel.runtime.arrays import padded
from fewlabel.runtime.errors import InputError, TooBigError, count, log, quote, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.jit import stopwatch
from fewlabel.runtime.memory import describe_bytes, fits
from fewlabel.runtime.threads import thread_count
from fewlabel.semi.hits import type_named
from fewlabel.semi.rule_files import Sources, load_word_rules, with_project_rules
lazy from fewlabel.classify.rule_teacher import RuleTeacher
lazy from fewlabel.classify.tri_method import tri_train

METHODS = ("auto", "supervised", "tri")
_RAW_CHARACTERS = 3_000_000  # Of unlabelled text; past this, a sample is learned from.
_MODELS_AT_ONCE = 12


def require_class_rules(rules: Sequence[Rule], names: Collection[str]) -> None:
    for rule in rules:
        if rule.before or (rule.label == "O" and "O" not in names):
            raise InputError(f"{rule.place}: a rule for texts names one class, as in LOC: 哪里")


def _class_names(labelled: Sequence[Text], rules: Sequence[Rule]) -> list[str]:
    counts = Counter(str(text.label) for text in labelled)
    require_class_rules(rules, counts)
    names = sorted({*counts, *(type_named(rule.label, list(counts)) for rule in rules)})
    where = labelled[0].place if labelled else "the rules"
    if len(names) < 2:
        raise InputError(
            f"{where}: found only the class {quote(names[0])}; label some texts of another"
        )
    if len(names) > MAX_CLASSES:
        raise TooBigError(
            f"{where}: found {len(names):,} classes, and the limit is {MAX_CLASSES:,}; name the "
            "column that has them with --label-column"
        )
    if lone := [text for text in labelled if counts[str(text.label)] == 1]:
        log.warning(
            f"{lone[0].place}: the class {quote(str(lone[0].label))} has only this text, and will "
            "seldom be chosen" + f"; so have {len(lone) - 1:,} more" * (len(lone) > 1)
        )
    return names


def _sample(texts: list[str], seed: int) -> list[str]:
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    order = np.random.default_rng(seed).permutation(len(texts))
    return [texts[k] for k in np.sort(order[np.cumsum(sizes[order]) <= _RAW_CHARACTERS]).tolist()]


def _split(examples: list[Text]) -> tuple[list[Text], list[str]]:
    """The labelled and the unlabelled, without those that are empty."""
    if empty := [text for text in examples if text.label and not text.text.strip()]:
        log.warning(
            f"{empty[0].place}: this has a class but no text; {count(len(empty), 'row')} like it "
            "left out"
        )
    labelled = [text for text in examples if text.label and text.text.strip()]
    spellings = one_spelling(str(text.label) for text in labelled)
    for name, usual in spellings.items():
        if name != usual:
            log.warning(f"the class {quote(name)} is read as {quote(usual)}")
    unlabelled = [text.text for text in examples if not text.label and text.text.strip()]
    return [text._replace(label=spellings[str(text.label)]) for text in labelled], unlabelled


def _without_unused(model: Classifier) -> Classifier:
    """Features with no scale count for nothing."""
    scales, weights = model.linear
    kept = np.append(scales > 0, np.ones(len(weights) - len(scales), np.bool_))
    own = kept[: len(scales)]
    featuriser = replace(model.featuriser, keys=model.featuriser.keys[own])
    return replace(model, featuriser=featuriser, linear=Linear(scales[own], weights[kept]))


def train_classifier(
    data: Data,
    labels: Iterable[Any] | None = None,
    *,
    unlabelled: Data | None = None,
    method: str = "auto",
    vote: str = "track-record",
    rules: Sources | None = None,
    encoder: PathLike | None = None,
    threads: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Classifier:
    """Train a classifier of texts. The options are those of `fewlabel classify train`.

    `data` is a path; or a list of `Path`s, of dicts, or of pairs of a text and its class; or a list
    of texts with `labels` beside them. A text whose class is None or blank is unlabelled.
    """
    require_choice("the method", method, METHODS)
    require_choice("the vote", vote, VOTES)
    if method == "tri" and encoder:
        raise InputError("--encoder goes with --method auto or supervised")
    how, items = Reading(**reading), data if isinstance(data, str | os.PathLike) else list(data)
    if rules is not None and method != "auto":
        log.warning(f"--method {method} does not use the rules")
    given = with_project_rules(as_list(items), rules) if method == "auto" else None
    rule_set = None if given is None else load_word_rules(given, how.encoding)
    examples = read_examples(items, labels, how)
    labelled, raw = _split(examples)
    if unlabelled is not None:
        raw += [text.text for text in read_examples(unlabelled, None, how) if text.text.strip()]
    raw = _sample(raw, seed) if method != "supervised" else []
    if not (labelled or (rule_set and raw)):
        require_labels([text._replace(label=None) for text in examples], how, ", or give --rules")
    names = _class_names(labelled, rule_set.rules if rule_set else ())
    numbers = {name: k for k, name in enumerate(names)}
    classes = np.array([numbers[str(text.label)] for text in labelled], np.int64)

    everything = [*(text.text for text in labelled), *raw]
    featuriser, texts = Featuriser.learn(everything, rule_set.lines if rule_set else (), encoder)
    kinds, tie_breaker = featuriser.kinds, None
    if not (kinds == keys.WORD).any():
        raise InputError(
            f"{examples[0].place}: found no words in the texts; name their column with "
            "--text-column"
        )
    if not fits(size := 4 * _MODELS_AT_ONCE * len(kinds) * padded(len(names))):
        raise TooBigError(
            f"{len(kinds):,} features and {len(names):,} classes would need {describe_bytes(size)} "
            "of memory; give fewer texts or classes"
        )
    if method == "tri":
        with stopwatch() as seconds:
            outcome, tie_breaker = tri_train(
                texts, kinds, np.append(classes, np.full(len(raw), -1)), vote, seed
            )
    else:
        with stopwatch() as seconds:
            scales, teacher = plain_scales(texts, kinds), None
            if rule_set and raw:
                teacher = RuleTeacher(texts, scales, rule_set.rules, names)
            rest = np.arange(len(labelled), len(everything))
            learner = Learner(texts, scales, kinds, len(names), rest, teacher, seed)
            outcome = learner.learn(np.arange(len(labelled)), classes, thread_count(threads))
    report = {
        **outcome.report,
        "labelled": len(labelled),
        "unlabelled": len(raw),
        "seconds": seconds(),
    }
    return _without_unused(
        Classifier(names, featuriser, outcome.model, outcome.sharpness, tie_breaker, report)
    )
