"""Filling in what the user did not say: the preset, the penalty and the tokeniser."""

import re
from dataclasses import replace
from typing import NamedTuple

from fewlabel.crf.model import Model
from fewlabel.features.template import TRANSITIONS_ONLY, Template, preset_template
from fewlabel.features.transforms import LINE_TRANSFORMS
from fewlabel.formats.labelled import Labelled
from fewlabel.runtime.errors import InputError
from fewlabel.text.conventions import tokeniser_of_columns
from fewlabel.text.documents import Repairs
from fewlabel.text.schemes import OUTSIDE, Scheme, recognise
from fewlabel.text.spans import find_spans
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Column, Corpus
from fewlabel.training.gold import vague_tokens

_TEMPLATE_COST = 1.0  # As in CRF++.
PRESET_COSTS = {
    "default": 5,
    "vietnamese": 10,
    "chinese": 1,
    "chinese-words": 1,
    "fields": 2,
    "lines": 5,
    "tagged": 1,
}
PRESET_MARGIN = 1.0
_CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]$")
# Letters that hardly any other language has, composed or not.
_VIETNAMESE = re.compile("[\u1ea0-\u1ef9ơưƠƯ\u0309\u031b]")


class Choices(NamedTuple):
    """What the user did say."""

    template: Template | None
    preset: str | None
    c: float | None
    margin: float | None
    scheme: str
    split: str | None
    earlier: Model | None


class Recipe(NamedTuple):
    corpus: Corpus | None  # The labelled one.
    scheme: Scheme
    constrained: bool
    template: Template
    preset: str | None
    c: float
    margin: float
    tokeniser: Tokeniser


def _is_fielded(corpus: Corpus, scheme: Scheme) -> bool:
    if not scheme.has_spans or vague_tokens(corpus.labels).any():
        return False
    tags = scheme.tags(corpus.labels.values)
    spans = find_spans(tags, corpus.labels.ids, corpus.tokens.bounds)
    covered = (tags.roles[corpus.labels.ids] != OUTSIDE).mean()
    return covered > 0.75 and len(corpus.tokens) > 2.5 * len(spans.starts)


def suitable_preset(words: Column, fielded: bool) -> str:
    texts, shares = list(map(str, words.values)), words.counts() / len(words.ids)
    single = shares[[len(text) == 1 for text in texts]].sum()
    if single > 0.9 or shares[[bool(_CJK.match(text)) for text in texts]].sum() > 0.6:
        return "chinese"
    if fielded:
        return "fields"
    return (
        "vietnamese"
        if shares[[bool(_VIETNAMESE.search(text)) for text in texts]].sum() > 0.15
        else "default"
    )


def richer_preset(preset: str, words: Column) -> str:
    """For few labels, Chinese is worth the time that finding its words takes."""
    is_han = [bool(_CJK.match(str(text))) and text >= "\u3400" for text in words.values]
    return (
        "chinese-words"
        if preset == "chinese" and words.counts()[is_han].sum() > 0.6 * len(words.ids)
        else preset
    )


def _own_template(model: Model) -> Template:
    """Without the encoder's line, which is added again if there is to be one."""
    template = model.parameters.template
    return replace(template, lines=template.lines[:-1]) if model.parameters.encoder else template


def _tokeniser(
    data: Labelled, template: Template | None, preset: str | None, choices: Choices
) -> Tokeniser:
    macros = [macro for line in template.lines for macro in line.macros] if template else []
    columns = data.corpora[0].tokens.columns if data.corpora else []
    if any(each.name in LINE_TRANSFORMS for macro in macros for each in macro.transforms):
        tokeniser = Tokeniser("lines", "documents")
    elif columns and (template is None or template.width == 1):
        tokeniser = tokeniser_of_columns(columns[0])
    elif choices.earlier:
        tokeniser = choices.earlier.parameters.tokeniser
    else:
        tokeniser = Tokeniser()
    return replace(
        tokeniser, split=choices.split or ("lines" if preset == "fields" else tokeniser.split)
    )


def complete(data: Labelled, choices: Choices, repairs: Repairs) -> Recipe:
    """What is not given comes from the model that training starts from, or else suits the data."""
    template, preset, c, earlier = choices.template, choices.preset, choices.c, choices.earlier
    constrained = choices.scheme != "auto" or bool(data.documents)
    if data.corpora and data.corpora[0].tokens.attributes:
        if template is not None:
            place = data.corpora[0].tokens.place(0)
            raise InputError(
                f"{place}: this data lists its own features; give no template or preset"
            )
        template = TRANSITIONS_ONLY
    elif template is None and earlier is not None:
        template, preset = _own_template(earlier), earlier.report.get("preset")
        c, constrained = c or earlier.report.get("c"), constrained or earlier.parameters.constrained

    tokeniser = _tokeniser(data, template, preset, choices)
    corpus = data.corpus(tokeniser, repairs)
    scheme = recognise(corpus.labels, corpus.tokens.bounds, corpus.tokens.place, choices.scheme)
    if template is None:
        preset = suitable_preset(corpus.tokens.columns[0], _is_fielded(corpus, scheme))
        template = preset_template(preset)
        if preset == "fields" and not choices.split:  # A full stop ends a field, not the record.
            tokeniser = replace(tokeniser, split="lines")
            corpus = data.corpus(tokeniser, Repairs())
    c = c or (PRESET_COSTS[preset] if preset else _TEMPLATE_COST)
    margin = choices.margin if choices.margin is not None else PRESET_MARGIN * bool(preset)
    return Recipe(
        corpus,
        scheme,
        constrained or preset is not None,
        template,
        preset,
        float(c),
        margin,
        tokeniser,
    )
