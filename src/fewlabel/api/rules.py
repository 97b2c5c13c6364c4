"""`fewlabel.check_rules` and `fewlabel.suggest_rules`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fewlabel.crf.expectation import Shares
from fewlabel.crf.model import Model, require_tagger
from fewlabel.crf.parameters import Parameters
from fewlabel.features.clusters import learn_clusters
from fewlabel.formats.arguments import Data
from fewlabel.formats.labelled import labelled_items, read_labelled, require_reading_acts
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

_TOPIC_TOKENS = 200_000


def _tokeniser(model: Model | None) -> Tokeniser:
    if model is None:
        return Tokeniser()
    require_tagger(model)
    return model.parameters.tokeniser


def _raw(texts: Data, model: Model | None, reading: Reading, alone: bool) -> Corpus:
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
    """For each rule or constraint that matches: its number, and how far the model agrees."""
    aims = goals.rule_goals(model, tokens, hits.matches, rules.rules) if hits.matches else []
    for each, places in zip(rules.constraints, hits.constraint_tokens, strict=True):
        main = each._replace(targets=[checking.main_target(each)])
        aims += goals.constraint_goals(model, main, places, "l2")
    met = [k for k, goal in enumerate(aims) if goal.size]
    shares = Shares([aims[k] for k in met], len(tokens), len(model.labels))
    return zip(met, shares.measure(model.lattice(model.batch(tokens))).tolist(), strict=True)


def check_rules(
    rules: Sources, texts: Data, model: Model | None = None, examples: int = 3, **options: Any
) -> list[dict[str, Any]]:
    """For each rule: its `hits`, some `examples`, its `target`, and the `model`'s share."""
    reading = Reading(**options)
    _require_no_label_options(reading)
    if examples < 0:
        raise InputError(f"examples is {examples}; give a number that is 0 or more")
    loaded = load_rules(rules, reading.encoding)
    tokens = _raw(texts, model, reading, alone=True).tokens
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
    """From labelled `data`; and from `unlabelled` text, by a model's doubts if there is one."""
    reading, found = Reading(**options), []
    if data is None and unlabelled is None:
        raise InputError("found nothing to suggest from; give labelled data, or --unlabelled")
    if count < 1 or not 0 <= seed < 2**32:
        raise InputError(f"count is {count} and seed is {seed}; give 1 or more, and 0 or more")
    if data is None:
        _require_no_label_options(reading)
    else:
        data = labelled_items(data, None)
        require_reading_acts(data, replace(reading, text_column=None))  # It may be for the text.
    repairs = Repairs()
    corpora = [
        None
        if data is None
        else read_labelled(data, None, reading, repairs).corpus(_tokeniser(model), repairs),
        None if unlabelled is None else _raw(unlabelled, model, reading, alone=data is None),
    ]
    repairs.report()
    if any(corpus and not corpus.tokens.columns for corpus in corpora):
        raise InputError(
            "rules are suggested from words, and this data lists features; give its text"
        )
    labelled, raw = corpora
    if labelled:
        scheme = recognise(labelled.labels, labelled.tokens.bounds, labelled.tokens.place)
        found += suggesting.from_labels(labelled, scheme, count)
    if model and (text := raw or labelled):
        known = model.parameters
        marginals, _ = known.lattice(known.batch(text.tokens)).marginals(None)
        found += suggesting.from_doubts(marginals, known.span_windows.tags, text.tokens, count)
    elif raw:
        clusters = learn_clusters(raw.tokens.columns[0], raw.tokens.bounds, seed)
        found += suggesting.from_clusters(clusters, count)
        found += suggesting.from_topics(raw.sample(_TOPIC_TOKENS).tokens, count, seed)
    return found
