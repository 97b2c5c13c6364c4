"""The preset and the penalty that suit a corpus."""

from typing import NamedTuple

import numpy as np

from fewlabel.crf.model import Model
from fewlabel.features.template import TRANSITIONS_ONLY, Template, preset_template
from fewlabel.runtime.errors import InputError
from fewlabel.text.schemes import OUTSIDE, Scheme
from fewlabel.text.spans import find_spans
from fewlabel.text.tokens import Corpus
from fewlabel.training.gold import vague_tokens

_TEMPLATE_COST = 1.0  # As in CRF++.
_PRESET_COSTS = {"default": 20.0, "characters": 2.0, "fields": 30.0, "tagged": 2.0}


def _suitable_preset(corpus: Corpus, scheme: Scheme) -> str:
    words = corpus.tokens.columns[0]
    single = np.array([len(str(word)) == 1 for word in words.values])
    if single[words.ids].mean() > 0.9:
        return "characters"
    if scheme.has_spans and not vague_tokens(corpus.labels).any():
        tags = scheme.tags(corpus.labels.values)
        spans = find_spans(tags, corpus.labels.ids, corpus.tokens.bounds)
        covered = (tags.roles[corpus.labels.ids] != OUTSIDE).mean()
        if covered > 0.9 and len(corpus.tokens) > 2.5 * len(spans.starts):
            return "fields"
    return "default"


class Recipe(NamedTuple):
    template: Template
    preset: str | None
    c: float
    constrained: bool


def complete(
    template: Template | None,
    preset: str | None,
    c: float | None,
    scheme_named: bool,
    corpus: Corpus,
    scheme: Scheme,
    earlier: Model | None,
) -> Recipe:
    """Fill in what was not given: from the model that training starts from, or to suit the data."""
    inherited, constrained = None, False
    if corpus.tokens.attributes:
        if template is not None:
            raise InputError(
                f"{corpus.tokens.place(0)}: this data lists its own features; give no template or "
                "preset"
            )
        template = TRANSITIONS_ONLY
    elif template is None and earlier is not None:
        template, constrained = earlier.parameters.template, earlier.parameters.constrained
        preset, inherited = earlier.report.get("preset"), earlier.report.get("c")
    elif template is None:
        preset = _suitable_preset(corpus, scheme)
        template = preset_template(preset)
    c = c or inherited or (_PRESET_COSTS[preset] if preset else _TEMPLATE_COST)
    return Recipe(template, preset, float(c), constrained or scheme_named or preset is not None)
