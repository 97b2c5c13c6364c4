"""Implements `fewlabel.train_classifier`: read the texts, build features, and run a method."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabel.classify import keys
from fewlabel.classify.auto import Learner
from fewlabel.classify.classifier import MAX_CLASSES, Classifier
from fewlabel.classify.examples import (
    class_reading,
    class_values,
    example_items,
    in_order,
    one_spelling,
    read_items,
    require_labels,
)
from fewlabel.classify.features import Featuriser
from fewlabel.classify.firm_rules import deciding_classes
from fewlabel.classify.scaling import plain_scales
from fewlabel.classify.svm import Linear
from fewlabel.classify.voting import VOTES
from fewlabel.formats.arguments import Data
from fewlabel.formats.texts import Class, Text, class_string
from fewlabel.rules.files import Sources, load_word_rules, with_project_rules
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.arrays import padded
from fewlabel.runtime.errors import InputError, TooBigError, count, log, quote, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.jit import stopwatch
from fewlabel.runtime.memory import describe_bytes, fits
from fewlabel.runtime.threads import thread_count
from fewlabel.text.class_names import class_key
from fewlabel.text.spelling import quote_beside
lazy from fewlabel.classify.rule_teacher import RuleTeacher
lazy from fewlabel.classify.tri_method import tri_train

METHODS = ("auto", "supervised", "tri")
_METHODS_OF = frozendict(
    rules=("auto",), unlabelled=("auto", "tri"), encoder=("auto", "supervised"), vote=("tri",)
)
_DEFAULT_VOTE = "track-record"
_RAW_CHARACTERS = 3_000_000  # More unlabelled text than this is sampled.
_MODELS_AT_ONCE = 12  # The most SVMs in memory during cross-validation.
_NUMBER = re.compile(r"[-+−]?[\d.]+")


def require_class_rules(rules: Sequence[Rule], names: Collection[str]) -> None:
    """Refuse rules that make sense only for tokens: those on pairs, and `not` rules."""
    for rule in rules:
        if rule.before or (rule.label == "O" and "O" not in names):
            raise InputError(f"{rule.place}: a rule for texts names one class, as in LOC: 哪里")


def _warn_of_stray_signs(
    names: Sequence[str], labelled: Sequence[Text], rules: Sequence[Rule]
) -> None:
    """Warn of a class that is another one with a sign added, such as LOC? beside LOC."""
    name_of_key = {class_key(name): name for name in names}
    for (letters, signs), name in name_of_key.items():
        bare = name_of_key.get((letters, ""))
        if signs and bare and not _NUMBER.fullmatch(name):
            sources: list[Text | Rule] = [*labelled, *rules]
            place = next(each.place for each in sources if each.label == name)
            log.warning(
                f"{place}: the classes {quote(name)} and {quote(bare)} differ only in punctuation, "
                "and are kept apart; if they are one class, spell them alike"
            )
            return


def _class_names(labelled: Sequence[Text], rules: Sequence[Rule]) -> list[str]:
    """Return the classes that the texts and rules name, after checking how many there are."""
    counts = Counter(str(text.label) for text in labelled)
    require_class_rules(rules, counts)
    names = sorted({*counts, *one_spelling((rule.label for rule in rules), list(counts)).values()})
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
    _warn_of_stray_signs(names, labelled, rules)
    if lone := [text for text in labelled if counts[str(text.label)] == 1]:
        log.warning(
            f"{lone[0].place}: the class {quote(str(lone[0].label))} has only this text, and will "
            "seldom be chosen" + f"; the same holds for {len(lone) - 1:,} more" * (len(lone) > 1)
        )
    return names


def _classes(labelled: Sequence[Text], rules: Sequence[Rule]) -> list[Class]:
    """Return the classes in the types that they were given in.

    If all labels are integers, a class that only a rule names becomes an integer too.
    """
    names, values = _class_names(labelled, rules), class_values(labelled)
    if labelled and all(type(text.value) is int for text in labelled):
        values |= {name: int(name) for name in names if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name)}
    return in_order(names, values)


def _require_options(method: str, vote: str, seed: int, **given: Any) -> None:
    """Refuse an option that the method would ignore."""
    require_choice("the method", method, METHODS)
    require_choice("the vote", vote, VOTES)
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed is {seed}; give a whole number from 0 to {2**32 - 1:,}")
    for option, value in {**given, "vote": None if vote == _DEFAULT_VOTE else vote}.items():
        if value is not None and method not in _METHODS_OF[option]:
            raise InputError(
                f"--{option} goes with --method {' or '.join(_METHODS_OF[option])}; leave it out, "
                "or change the method"
            )


def _sample(texts: list[str], seed: int) -> list[str]:
    """Return a random sample of the texts, in their order, within the limit on characters."""
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    order = np.random.default_rng(seed).permutation(len(texts))
    return [texts[k] for k in np.sort(order[np.cumsum(sizes[order]) <= _RAW_CHARACTERS]).tolist()]


def _split(examples: list[Text]) -> tuple[list[Text], list[str]]:
    """Return the labelled texts, with one spelling for each class, and the unlabelled strings."""
    if empty := [text for text in examples if text.label and not text.text.strip()]:
        log.warning(
            f"{empty[0].place}: this has a class but no text; {count(len(empty), 'row')} like it "
            "left out"
        )
    labelled = [text for text in examples if text.label and text.text.strip()]
    spellings = one_spelling(str(text.label) for text in labelled)
    for name, usual in spellings.items():
        if name != usual:
            log.warning(
                f"the class {quote_beside(name, usual)} is read as {quote_beside(usual, name)}"
            )
    unlabelled = [text.text for text in examples if not text.label and text.text.strip()]
    return [text._replace(label=spellings[str(text.label)]) for text in labelled], unlabelled


def _without_unused(model: Classifier) -> Classifier:
    """Drop the features whose scale is 0, except those of rules, which may set a class outright."""
    scales, weights = model.linear
    kept = np.append(
        (scales > 0) | (model.featuriser.kinds == keys.RULE),
        np.ones(len(weights) - len(scales), np.bool_),
    )
    kept_sparse = kept[: len(scales)]
    featuriser = replace(model.featuriser, keys=model.featuriser.keys[kept_sparse])
    return replace(model, featuriser=featuriser, linear=Linear(scales[kept_sparse], weights[kept]))


def train_classifier(
    data: Data,
    labels: Iterable[Any] | None = None,
    *,
    unlabelled: Data | None = None,
    method: str = "auto",
    vote: str = _DEFAULT_VOTE,
    rules: Sources | None = None,
    encoder: PathLike | None = None,
    threads: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Classifier:
    """Train a classifier of texts. The options are those of `fewlabel classify train`.

    `data` is a path; or a list of paths, of dicts, or of pairs of a text and its class; or a list
    of texts with `labels` beside them. A text whose class is None or blank is unlabelled.
    """
    _require_options(method, vote, seed, rules=rules, unlabelled=unlabelled, encoder=encoder)
    reading_options, items, threads = (
        class_reading(**reading),
        example_items(data, labels),
        thread_count(threads),
    )
    files = [item for item in items if isinstance(item, os.PathLike)]
    sources = with_project_rules(files, rules) if method == "auto" else None
    rule_set = None if sources is None else load_word_rules(sources, reading_options.encoding)
    examples = read_items(items, reading_options)
    labelled, raw = _split(examples)
    if unlabelled is not None:
        more = read_items(example_items(unlabelled, None), reading_options, files)
        raw += [text.text for text in more if text.text.strip()]
    raw = _sample(raw, seed) if method != "supervised" else []
    if not (labelled or (rule_set and raw)):
        require_labels(
            [text._replace(label=None) for text in examples], reading_options, ", or give --rules"
        )
    values = _classes(labelled, rule_set.rules if rule_set else ())
    names = list(map(class_string, values))
    numbers = {name: k for k, name in enumerate(names)}
    classes = np.array([numbers[str(text.label)] for text in labelled], np.int64)

    all_texts = [*(text.text for text in labelled), *raw]
    featuriser, texts = Featuriser.learn(all_texts, rule_set.lines if rule_set else (), encoder)
    kinds, tie_breaker = featuriser.kinds, None
    if not (kinds == keys.WORD).any():
        raise InputError(
            f"{examples[0].place if examples else 'unlabelled'}: found no words in the texts; "
            "name their column with --text-column"
        )
    if not fits(size := 4 * _MODELS_AT_ONCE * len(kinds) * padded(len(names))):
        raise TooBigError(
            f"{len(kinds):,} features and {len(names):,} classes would need {describe_bytes(size)} "
            "of memory; give fewer texts or classes"
        )
    if method == "tri":
        with stopwatch() as seconds:
            result, tie_breaker = tri_train(
                texts, kinds, np.append(classes, np.full(len(raw), -1)), vote, seed
            )
    else:
        with stopwatch() as seconds:
            scales, teacher = plain_scales(texts, kinds), None
            if rule_set and raw:
                teacher = RuleTeacher(texts, scales, rule_set.rules, names)
            raw_numbers = np.arange(len(labelled), len(all_texts))
            learner = Learner(texts, scales, kinds, len(names), raw_numbers, teacher, seed)
            result = learner.learn(np.arange(len(labelled)), classes, threads)
    report = {
        **result.report,
        "labelled": len(labelled),
        "unlabelled": len(raw),
        "seconds": seconds(),
    }
    deciding = deciding_classes(rule_set.rules, names, texts, classes) if rule_set else []
    return _without_unused(
        Classifier(
            values, featuriser, result.model, result.sharpness, tie_breaker, report, deciding
        )
    )
