"""Choosing what the user left open: a model's label scheme, features, penalty and tokeniser."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from fewlabel.crf.model import Model
from fewlabel.features.template import TRANSITIONS_ONLY, Template, preset_template
from fewlabel.features.transforms import LINE_TRANSFORMS
from fewlabel.formats.labelled import Labelled
from fewlabel.runtime.errors import InputError
from fewlabel.text.conventions import tokeniser_of_columns
from fewlabel.text.schemes import OUTSIDE, Scheme, recognise
from fewlabel.text.spans import find_spans
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Column, Corpus, Tokens
from fewlabel.training.labels import partial_tokens
from fewlabel.training.options import TrainOptions

_TEMPLATE_COST = 1.0  # As in CRF++.
_PRESET_COSTS = frozendict(
    {
        "default": 5,
        "vietnamese": 10,
        "chinese": 1,
        "chinese-words": 1,
        "fields": 2,
        "lines": 5,
        "tagged": 1,
    }
)
_PRESET_MARGIN = 1.0
_CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]$")
# Letters that hardly any other language has, composed or not.
_VIETNAMESE = re.compile("[\u1ea0-\u1ef9ơưƠƯ\u0309\u031b]")


@dataclass(frozen=True)
class ModelSpec:
    """Everything about a model that is settled before its features are counted."""

    scheme: Scheme
    constrained: bool  # Whether label sequences that the scheme forbids are ruled out.
    template: Template
    preset: str | None
    c: float
    margin: float
    tokeniser: Tokeniser

    @classmethod
    def of_preset(cls, preset: str, scheme: Scheme, tokeniser: Tokeniser) -> ModelSpec:
        template, c = preset_template(preset), float(_PRESET_COSTS[preset])
        return cls(scheme, True, template, preset, c, _PRESET_MARGIN, tokeniser)


def _has_fields(corpus: Corpus, scheme: Scheme) -> bool:
    """Whether long spans cover most of the text, as the fields of a reference do."""
    if not scheme.has_spans or partial_tokens(corpus.labels).any():
        return False
    tags = scheme.tags(corpus.labels.values)
    spans = find_spans(tags, corpus.labels.ids, corpus.tokens.bounds)
    covered = (tags.roles[corpus.labels.ids] != OUTSIDE).mean()
    return covered > 0.75 and len(corpus.tokens) > 2.5 * len(spans.starts)


def suitable_preset(words: Column, has_fields: bool, few_labels: bool = False) -> str:
    """The preset for a text. With `few_labels`, Chinese is worth the time to find its words."""
    texts, shares = list(map(str, words.values)), words.counts() / len(words.ids)

    def share(test: Callable[[str], object]) -> float:
        return shares[[bool(test(text)) for text in texts]].sum()

    if few_labels and share(lambda text: _CJK.match(text) and text >= "\u3400") > 0.6:
        return "chinese-words"
    if share(lambda text: len(text) == 1) > 0.9 or share(_CJK.match) > 0.6:
        return "chinese"
    if has_fields:
        return "fields"
    return "vietnamese" if share(_VIETNAMESE.search) > 0.15 else "default"


def _template_of(model: Model) -> Template:
    """A model's template without the encoder's line, which training adds again if it has one."""
    template = model.parameters.template
    return replace(template, lines=template.lines[:-1]) if model.parameters.encoder else template


def _tokeniser(example: Tokens | None, template: Template | None, init: Model | None) -> Tokeniser:
    macros = [macro for line in template.lines for macro in line.macros] if template else []
    if any(each.name in LINE_TRANSFORMS for macro in macros for each in macro.transforms):
        return Tokeniser("lines", "documents")
    if example and example.columns and (template is None or template.width == 1):
        return tokeniser_of_columns(example.columns[0])
    return init.parameters.tokeniser if init else Tokeniser()


def choose_spec(
    options: TrainOptions,
    template: Template | None,
    init: Model | None,
    data: Labelled,
    tokenise: Callable[[Tokeniser], Corpus],
) -> tuple[ModelSpec, Corpus]:
    """Return the spec, and the text as its tokeniser cuts it.

    What the options do not give comes from the `init` model, or else is chosen to suit the text.
    """
    preset, c = options.preset, options.c
    example = data.corpora[0].tokens if data.corpora else None
    constrained = options.scheme != "auto" or bool(data.documents) or not data.corpora
    if example and example.attributes:
        if template is not None:
            raise InputError(
                f"{example.place(0)}: this data lists its own features; give no template or preset"
            )
        template = TRANSITIONS_ONLY
    elif template is None and init is not None:
        template, preset = _template_of(init), init.report.get("preset")
        c, constrained = c or init.report.get("c"), constrained or init.parameters.constrained

    tokeniser = _tokeniser(example, template, init)
    split = options.split or ("lines" if preset == "fields" else tokeniser.split)
    tokeniser = replace(tokeniser, split=split)
    corpus = tokenise(tokeniser)
    scheme = recognise(corpus.labels, corpus.tokens.bounds, corpus.tokens.place, options.scheme)
    if template is None:
        preset = suitable_preset(corpus.tokens.columns[0], _has_fields(corpus, scheme))
        template = preset_template(preset)
        if preset == "fields" and not options.split:  # A full stop ends a field, not the record.
            tokeniser = replace(tokeniser, split="lines")
            corpus = tokenise(tokeniser)
    c = float(c or (_PRESET_COSTS[preset] if preset else _TEMPLATE_COST))
    margin = _PRESET_MARGIN * bool(preset) if options.margin is None else options.margin
    constrained |= preset is not None
    return ModelSpec(scheme, constrained, template, preset, c, margin, tokeniser), corpus
