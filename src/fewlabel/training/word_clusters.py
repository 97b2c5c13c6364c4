"""Adding word clusters to a template, if cross-validation on the labels shows that they help."""

from dataclasses import replace

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.features import clusters
from fewlabel.runtime.arrays import I64
from fewlabel.text.tokens import Corpus, Tokens, join_columns
from fewlabel.training.fit import Fitter
from fewlabel.training.label_counts import count_labels
from fewlabel.training.spec import ModelSpec
from fewlabel.training.training_set import build_training_set

CLUSTERS = "clusters.kept"  # The name of the clusters among a template's word lists.
_FOLDS = 5
_ENOUGH_TOKENS = 8000  # To score, over all folds.
_MOST_TOKENS = 30_000  # To train on, in each fold.
_LEAST_GAIN = 0.02  # As a share of the errors.


def with_clusters(spec: ModelSpec, texts: list[Tokens], seed: int) -> ModelSpec:
    """Return the spec with features for clusters of these texts' words, if they have enough."""
    words = join_columns([text.columns[0] for text in texts])
    bounds = np.cumsum(np.concatenate([[0], *(np.diff(text.bounds) for text in texts)]))
    if not (entries := clusters.learn_clusters(words, bounds, seed)):
        return spec
    lines = clusters.template_lines(CLUSTERS)
    return replace(spec, template=spec.template.extended(lines, **{CLUSTERS: entries}))


def _expected_errors(spec: ModelSpec, corpus: Corpus, fitter: Fitter) -> float:
    """Cross-validate. Expected token errors vary less from sample to sample than F1 does."""
    text = count_labels(spec, corpus, None, None, fitter.options.partial)
    data = build_training_set(spec, text, fitter)
    sequences, errors, scored = np.arange(data.n_labelled), 0.0, 0

    def part(chosen: I64) -> Dataset:
        gold = data.gold.take(data.batch.bounds, chosen)
        return Dataset(data.batch.take(chosen), gold, data.model.layout)

    # Each fold is one stretch of the text, since neighbouring sentences share their names.
    for held_out in np.array_split(sequences, min(_FOLDS, len(sequences))):
        weights = fitter.fit_roughly(part(np.setdiff1d(sequences, held_out)), spec.c)
        test = part(held_out)
        marginals, _ = data.lattice(test.batch, weights).marginals(None)
        errors += float((marginals * (test.gold.sets[test.gold.ids] < 0)).sum())
        if (scored := scored + len(test.gold.ids)) >= _ENOUGH_TOKENS:
            break
    return errors


def clusters_help(plain: ModelSpec, clustered: ModelSpec, labelled: Corpus, fitter: Fitter) -> bool:
    """Whether the clustered spec makes fewer errors. With too few labels to tell, assume so."""
    if clustered is plain or np.count_nonzero(np.diff(labelled.tokens.bounds)) < _FOLDS:
        return True
    sample = labelled.sample(_MOST_TOKENS)
    trial = replace(fitter, options=replace(fitter.options, min_count=1, weights="auto"))
    before, after = (
        _expected_errors(replace(spec, constrained=False), sample, trial)
        for spec in (plain, clustered)
    )
    fitter.interrupted = trial.interrupted
    # The more labels there are beyond the sample, the less of its gain is left.
    return after < (1 - _LEAST_GAIN * max(1, len(labelled.tokens) / _MOST_TOKENS)) * before
