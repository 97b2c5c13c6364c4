"""Adding word clusters to a template, if the labelled data shows that they help."""

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.features import clusters
from fewlabel.features.template import Template
from fewlabel.runtime.arrays import I64
from fewlabel.text.tokens import Column, Tokens, join_columns
from fewlabel.training.defaults import Recipe
from fewlabel.training.fitting import Fitter
from fewlabel.training.material import gather
from fewlabel.training.survey import survey

CLUSTERS = "clusters.kept"
_FOLDS = 5
_ENOUGH_TOKENS = 8000  # To be scored, over all folds.
_MOST_TOKENS = 30_000  # To be trained on, in each.
_LEAST_GAIN = 0.02  # As a share of the errors.


def _expected_errors(recipe: Recipe, fitter: Fitter) -> float:
    """Of tokens in cross-validation. Probabilities vary less from sample to sample than F1 does."""
    data = gather(survey(recipe, None, None, fitter.partial), False, 1, "auto", fitter).labelled
    sequences, errors, scored = np.arange(len(data.batch.bounds) - 1), 0.0, 0

    def part(chosen: I64) -> Dataset:
        return Dataset(
            data.batch.take(chosen), data.gold.take(data.batch.bounds, chosen), data.layout
        )

    # Each fold is one stretch, since neighbouring sentences share their names.
    for held_out in np.array_split(sequences, min(_FOLDS, len(sequences))):
        weights = fitter.fit_roughly(part(np.setdiff1d(sequences, held_out)), recipe.c)
        test = part(held_out)
        lattice = fitter.device.lattice(test.batch, test.layout, fitter.threads)
        lattice.load(fitter.device.place(weights))
        errors += float((lattice.marginals(None)[0] * (test.gold.sets[test.gold.ids] < 0)).sum())
        if (scored := scored + len(test.gold.ids)) >= _ENOUGH_TOKENS:
            break
    return errors


def with_clusters(recipe: Recipe, raw: Tokens, fitter: Fitter, on_trial: bool) -> Template:
    parts = [raw, *([recipe.corpus.tokens] if recipe.corpus else [])]
    words: Column = join_columns([part.columns[0] for part in parts])
    bounds = np.concatenate([raw.bounds, *(part.bounds[1:] + len(raw) for part in parts[1:])])
    if not (entries := clusters.learn_clusters(words, bounds, fitter.seed)):
        return recipe.template
    extended = recipe.template.extended(clusters.template_lines(CLUSTERS), **{CLUSTERS: entries})
    corpus = recipe.corpus
    if not on_trial or corpus is None or np.count_nonzero(np.diff(corpus.tokens.bounds)) < _FOLDS:
        return extended
    sample = recipe._replace(corpus=corpus.sample(_MOST_TOKENS), constrained=False)
    plain, clustered = (
        _expected_errors(sample._replace(template=each), fitter)
        for each in (recipe.template, extended)
    )
    # The more labels there are beyond the sample, the less of its gain is left.
    least = _LEAST_GAIN * max(1, len(corpus.tokens) / _MOST_TOKENS)
    return extended if clustered < (1 - least) * plain else recipe.template
