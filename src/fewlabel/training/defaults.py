"""The preset and the penalty that suit a corpus."""

import numpy as np

from fewlabel.text.schemes import OUTSIDE, Scheme
from fewlabel.text.spans import find_spans
from fewlabel.text.tokens import Corpus
from fewlabel.training.gold import vague_tokens

TEMPLATE_COST = 1.0  # As in CRF++.
PRESET_COSTS = {"default": 20.0, "characters": 2.0, "fields": 30.0, "tagged": 2.0}


def suitable_preset(corpus: Corpus, scheme: Scheme) -> str:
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
