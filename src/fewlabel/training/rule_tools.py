"""`fewlabel.check_rules` and `fewlabel.suggest_rules`."""

from typing import Any

from fewlabel.crf.model import Model
from fewlabel.formats.labelled import Data, read_labelled
from fewlabel.formats.reading import Reading
from fewlabel.formats.unlabelled import read_unlabelled
from fewlabel.runtime.errors import InputError
from fewlabel.semi import checking, suggesting
from fewlabel.semi.rule_files import Sources, load_rules
from fewlabel.semi.suggesting import Suggestion
from fewlabel.text.documents import Repairs
from fewlabel.text.schemes import recognise
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Corpus
from fewlabel.training.settings import RAW_LIMIT

_TOPIC_TOKENS = 200_000


def _raw(texts: Data, model: Model | None, reading: Reading) -> Corpus:
    tokeniser, width = (
        (model.parameters.tokeniser, model.parameters.width) if model else (Tokeniser(), 1)
    )
    return read_unlabelled(texts, reading, width).corpus(tokeniser, Repairs()).sample(RAW_LIMIT)


def check_rules(
    rules: Sources, texts: Data, model: Model | None = None, examples: int = 3, **options: Any
) -> list[dict[str, Any]]:
    """For each rule: its `hits`, some `examples`, its `target`, and the `model`'s share."""
    reading = Reading(**options)
    loaded = load_rules(rules, reading.encoding)
    return checking.check_rules(
        loaded, _raw(texts, model, reading).tokens, model.parameters if model else None, examples
    )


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
    corpora = [
        None
        if data is None
        else read_labelled(data, None, reading, Repairs()).corpus(Tokeniser(), Repairs()),
        None if unlabelled is None else _raw(unlabelled, model, reading),
    ]
    if any(corpus and not corpus.tokens.columns for corpus in corpora):
        raise InputError(
            "rules are suggested from words, and this data lists features; give its text"
        )
    labelled, raw = corpora
    if labelled:
        scheme = recognise(labelled.labels, labelled.tokens.bounds, labelled.tokens.place)
        found += suggesting.from_labels(labelled, scheme, count)
    if model and (text := raw or labelled):
        found += suggesting.from_doubts(model.parameters, text.tokens, count)
    elif raw:
        found += suggesting.from_clusters(raw.tokens, count, seed)
        found += suggesting.from_topics(raw.sample(_TOPIC_TOKENS).tokens, count, seed)
    return found
