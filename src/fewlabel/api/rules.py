"""`fewlabel.check_rules`, which tries rules on text, and `suggest_rules`, which proposes more."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fewlabel.crf.expectation import GoalProportions
from fewlabel.crf.model import Model, require_tagger
from fewlabel.crf.parameters import Parameters
from fewlabel.features.clusters import learn_clusters
from fewlabel.formats.arguments import Data
from fewlabel.formats.labelled import labelled_items, read_labelled, require_reading_options_apply
from fewlabel.formats.reading import Reading
from fewlabel.formats.unlabelled import read_unlabelled
from fewlabel.rules import checking, suggesting
from fewlabel.rules.files import RuleSet, Sources, load_rules
from fewlabel.rules.hits import RuleHits
from fewlabel.rules.suggesting import Suggestion
from fewlabel.runtime.errors import InputError, log
from fewlabel.text.documents import Repairs
from fewlabel.text.schemes import recognise
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Corpus, Tokens
from fewlabel.training import goals
from fewlabel.training.options import RAW_LIMIT

_TOPIC_TOKENS = 200_000  # The most tokens that the topic model is fitted on.


def _tokeniser(model: Model | None) -> Tokeniser:
    if model is None:
        return Tokeniser()
    require_tagger(model)
    return model.parameters.tokeniser


def _sample_raw_text(texts: Data, model: Model | None, reading: Reading, alone: bool) -> Corpus:
    tokeniser, width = _tokeniser(model), model.parameters.width if model else 1
    corpus = read_unlabelled(texts, reading, width, alone=alone).corpus(tokeniser, Repairs())
    if len(corpus.tokens) > RAW_LIMIT:
        log.warning(f"using a sample of {RAW_LIMIT:,} of the text's {len(corpus.tokens):,} tokens")
    return corpus.sample(RAW_LIMIT)


def _require_no_label_options(reading: Reading) -> None:
    for name in ("label_column", "offsets", "label_map"):
        if getattr(reading, name) != getattr(Reading, name):
            raise InputError(f"{name} is for labelled data, and only text is read; leave it out")


def _model_shares(
    model: Parameters, rules: RuleSet, tokens: Tokens, hits: RuleHits
) -> Iterator[tuple[int, float]]:
    """Yield the number of each rule that matches, and how often the model agrees with it.

    Mallet's constraints are numbered after the rules.
    """
    targets = goals.rule_goals(model, tokens, hits.matches, rules.rules) if hits.matches else []
    for each, places in zip(rules.constraints, hits.constraint_tokens, strict=True):
        main = each._replace(targets=[checking.main_target(each)])
        targets += goals.constraint_goals(model, main, places, "l2")
    matched = [k for k, goal in enumerate(targets) if goal.size]
    shares = GoalProportions([targets[k] for k in matched], len(tokens), len(model.labels))
    return zip(matched, shares.measure(model.lattice(model.batch(tokens))).tolist(), strict=True)


def check_rules(
    rules: Sources, texts: Data, model: Model | None = None, examples: int = 3, **options: Any
) -> list[dict[str, Any]]:
    """Try rules on some text, and return a dict for each rule.

    `hits` counts the rule's matches, and `examples` shows some in context. `target` is the lowest
    and highest share of them that should have the rule's label. If a model is given, `model` is the
    share that it gives that label. `options` say how to read files, as for `train`.
    """
    reading = Reading(**options)
    _require_no_label_options(reading)
    if examples < 0:
        raise InputError(f"examples is {examples}; give a number that is 0 or more")
    loaded = load_rules(rules, reading.encoding)
    tokens = _sample_raw_text(texts, model, reading, alone=True).tokens
    if loaded.rules and not tokens.columns:
        raise InputError("these rules match words, and this data lists features; give its text")
    hits = RuleHits.find(loaded, tokens)
    records = checking.describe_hits(loaded, tokens, hits, examples)
    for k, share in _model_shares(model.parameters, loaded, tokens, hits) if model else ():
        records[k]["model"] = min(1.0, share)
    return records


def suggest_rules(
    data: Data | None = None,
    unlabelled: Data | None = None,
    model: Model | None = None,
    count: int = 10,
    seed: int = 0,
    **options: Any,
) -> list[Suggestion]:
    """Return rules suggested by labelled `data`, by `unlabelled` text, or by both.

    With a `model`, rules are suggested for the words that it is least certain about. Without one,
    raw text gives word clusters and topics. `options` say how to read files, as for `train`.
    """
    reading, suggestions = Reading(**options), []
    if data is None and unlabelled is None:
        raise InputError("found nothing to suggest from; give labelled data, or --unlabelled")
    if count < 1 or not 0 <= seed < 2**32:
        raise InputError(f"count is {count} and seed is {seed}; give 1 or more, and 0 or more")
    if data is None:
        _require_no_label_options(reading)
    else:
        data = labelled_items(data, None)
        # `text_column` may be meant for the unlabelled text, so it is not checked here.
        require_reading_options_apply(data, replace(reading, text_column=None))
    repairs = Repairs()
    corpora = [
        None
        if data is None
        else read_labelled(data, None, reading, repairs).corpus(_tokeniser(model), repairs),
        None
        if unlabelled is None
        else _sample_raw_text(unlabelled, model, reading, alone=data is None),
    ]
    repairs.report()
    if any(corpus and not corpus.tokens.columns for corpus in corpora):
        raise InputError(
            "rules are suggested from words, and this data lists features; give its text"
        )
    labelled, raw = corpora
    if labelled:
        scheme = recognise(labelled.labels, labelled.tokens.bounds, labelled.tokens.place)
        suggestions += suggesting.from_labels(labelled, scheme, count)
    if model and (text := raw or labelled):
        parameters = model.parameters
        marginals, _ = parameters.lattice(parameters.batch(text.tokens)).marginals(None)
        suggestions += suggesting.from_doubts(
            marginals, parameters.span_windows.tags, text.tokens, count
        )
    elif raw:
        clusters = learn_clusters(raw.tokens.columns[0], raw.tokens.bounds, seed)
        suggestions += suggesting.from_clusters(clusters, count)
        suggestions += suggesting.from_topics(raw.sample(_TOPIC_TOKENS).tokens, count, seed)
    return suggestions
