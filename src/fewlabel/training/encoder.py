"""Training with a frozen encoder's vectors as features, and distilling them into a sparse model."""

from dataclasses import replace

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.model import Model
from fewlabel.crf.parameters import Parameters
from fewlabel.features.encoder import Encoder, with_vectors
from fewlabel.features.vocabulary import Vocabulary
from fewlabel.runtime.arrays import F32
from fewlabel.text import strings
from fewlabel.training.methods import TEACHER_COST, Trainer
from fewlabel.training.supervision import EncoderPseudoLabels, PseudoLabels
from fewlabel.training.training_set import TrainingSet
from fewlabel.training.weights import with_dense_layout

RULE_TOKENS = 40_000  # Of raw text to encode, so that the rules can teach the encoder's features.
_DISTILLED_TOKENS = 200_000
_ENCODER_COST, _ENCODER_WEIGHT = 0.3, 0.7  # Of the model that sees the encoder's features alone.
_STUDENT_LEAST, _STUDENT_WEIGHT = 0.6, 0.7


def with_encoder(data: TrainingSet, encoder: Encoder, vectors: F32) -> TrainingSet:
    """Add a feature for each dimension of the tokens' vectors, after all the sparse ones."""
    sparse, size = data.model, encoder.projection.shape[1]
    names = strings.pack([f"Uencoder:#{k}" for k in range(size)])
    model = with_dense_layout(
        sparse,
        template=sparse.template.extended([encoder.template_line(sparse.width)]),
        nodes=Vocabulary.of(strings.concatenate([sparse.nodes.names, names])),
    )
    return replace(
        data,
        model=replace(model, encoder=encoder),
        batch=model.batch(with_vectors(data.tokens, sparse.width, vectors)),
        rule_features=np.pad(data.rule_features, (0, size)),
    )


def teach_encoder(trainer: Trainer, prior: F32) -> F32:
    """Add to the rules' prior a model of the encoder's features that has learned its labels."""
    taught = trainer.teach(EncoderPseudoLabels(prior), _ENCODER_COST)
    return prior + np.float32(_ENCODER_WEIGHT) * taught


def _start_from(init: Model, model: Parameters) -> F32:
    """The weights of an earlier encoder's features mean nothing under another projection."""
    earlier, weights = init.parameters, model.weights_from(init.parameters)
    assert model.encoder
    projection, end = model.encoder.projection, model.layout.nodes.end
    if not (earlier.encoder and np.array_equal(earlier.encoder.projection, projection)):
        weights[end - projection.shape[1] * len(model.labels) : end] = 0
    return weights


def train_with_encoder(trainer: Trainer, init: Model | None) -> Parameters:
    """Run `auto` with the encoder's features. Only part of the raw text is encoded: it is slow."""
    data, options = trainer.data, trainer.fitter.options
    assert isinstance(data, TrainingSet)
    sparse_prior = trainer.rule_prior()
    uses_raw = trainer.has_teacher or trainer.has_expectations
    sample = data.sample(_DISTILLED_TOKENS if options.distil else RULE_TOKENS if uses_raw else 0)
    encoded = with_encoder(sample, *Encoder.fit(str(options.encoder), sample.tokens))
    rich = replace(trainer, data=encoded, start=_start_from(init, encoded.model) if init else None)

    prior = None
    if sparse_prior is not None:
        prior = encoded.model.weights_from(replace(data.model, weights=sparse_prior))
        prior = teach_encoder(rich, prior) if trainer.has_teacher else prior
    weights = rich.auto(prior)
    if not options.distil:
        return replace(encoded.model, weights=weights)

    masks = PseudoLabels(weights, _STUDENT_LEAST).term(encoded).gold
    taught = Dataset(sample.raw, masks, data.model.layout, prior=sparse_prior)
    student = trainer.fitter.fit_roughly(taught, TEACHER_COST)
    weight = np.float32(_STUDENT_WEIGHT if trainer.has_labels else 1)
    return replace(data.model, weights=trainer.supervised(weight * student))
