"""Giving a model an encoder's features, and distilling them out of it again."""

from dataclasses import replace

import numpy as np

from fewlabel.crf.likelihood import Dataset, with_margin
from fewlabel.crf.parameters import Parameters, legal_moves
from fewlabel.features.encoder import Encoder, with_vectors
from fewlabel.features.vocabulary import Vocabulary, renumber
from fewlabel.lattice.layout import make_layout
from fewlabel.lattice.types import Batch
from fewlabel.runtime.arrays import F32
from fewlabel.semi.self_training import confident_labels
from fewlabel.text import strings
from fewlabel.text.tokens import spread_sample
from fewlabel.training.evidence import SURE, LocalEvidence
from fewlabel.training.methods import TEACHER_COST, Learner
from fewlabel.training.weights import Shape, dense_tables

_TAUGHT_TOKENS = 40_000  # Of raw text, to be encoded so that the rules can teach the new features.
_DISTILLED_TOKENS = 200_000
_VECTOR_COST, _VECTOR_TRUST = 0.3, 0.7  # Of the model that sees the vectors alone.
_STUDENT_SURE, _STUDENT_TRUST = 0.6, 0.7


def _with_encoder(model: Parameters, encoder: Encoder) -> Parameters:
    size, n_labels = encoder.projection.shape[1], len(model.labels)
    template = model.template.extended([encoder.template_line(model.width)])
    names = strings.pack([f"Uencoder:#{k}" for k in range(size)])
    nodes = Vocabulary.of(strings.concatenate([model.nodes.names, names]))
    shape = Shape(len(nodes), len(model.edges), n_labels, template.plain_transitions is not None)
    layout = make_layout(
        *dense_tables(shape), legal_moves(model.scheme, model.labels, model.constrained)
    )
    return replace(model, template=template, nodes=nodes, layout=layout, encoder=encoder)


def _encoder_features(batch: Batch, first_row: int, n_rows: int) -> Batch:
    rows = np.arange(n_rows, dtype=np.int32)
    return batch._replace(nodes=renumber(batch.nodes.copy(), np.where(rows < first_row, -1, rows)))


def train_encoded(learner: Learner, name: str, teacher: F32 | None, distil: bool) -> Parameters:
    """`teacher` is what the rules taught the sparse features, if anything."""
    evidence, fitter = learner.evidence, learner.fitter
    assert isinstance(evidence, LocalEvidence)
    material = evidence.material
    sparse, bounds, n_labels = material.model, material.batch.bounds, len(material.model.labels)
    n_labelled = len(material.labelled.batch.bounds) - 1
    wanted = _DISTILLED_TOKENS if distil else 0 if teacher is None else _TAUGHT_TOKENS
    raw = n_labelled + spread_sample(bounds[n_labelled:], wanted)
    chosen = np.concatenate((np.arange(n_labelled), raw))
    tokens = material.tokens.take(chosen)
    encoder, vectors = Encoder.fit(name, tokens)
    model = _with_encoder(sparse, encoder)
    batch = replace(model, encoder=None).batch(with_vectors(tokens, sparse.width, vectors))

    prior = learner.hints()
    if prior is not None:
        prior = model.weights_from(replace(sparse, weights=prior))
    if teacher is not None:
        taught = replace(sparse, weights=teacher)
        masks = confident_labels(taught.lattice(material.batch.take(chosen)), None, n_labels, SURE)
        own = Dataset(
            _encoder_features(batch, len(sparse.nodes), len(model.nodes)), masks, model.layout
        )
        prior = model.weights_from(taught) + np.float32(_VECTOR_TRUST) * fitter.fit_roughly(
            own, _VECTOR_COST
        )
    if prior is not None and not n_labelled:
        weights = prior
    else:
        labelled = Dataset(
            batch.part(0, n_labelled), material.labelled.gold, model.layout, prior=prior
        )
        weights = fitter.fit(model, with_margin(labelled, evidence.margin))
    model = replace(model, weights=weights)
    if not distil:
        return model
    masks = confident_labels(
        model.lattice(batch.part(n_labelled, len(chosen))), None, n_labels, _STUDENT_SURE
    )
    student = fitter.fit_roughly(
        Dataset(material.batch.take(raw), masks, sparse.layout, prior=teacher), TEACHER_COST
    )
    return replace(
        sparse,
        weights=learner.supervised(student * np.float32(_STUDENT_TRUST if n_labelled else 1)),
    )
