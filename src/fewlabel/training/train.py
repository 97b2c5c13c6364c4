"""One training run from start to end: read the inputs, build the features, run the method."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabel.crf.devices import open_device
from fewlabel.crf.model import Model
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.layout import weight_count
from fewlabel.runtime.jit import stopwatch
from fewlabel.training.data import Backend
from fewlabel.training.fit import Fitter
from fewlabel.training.inputs import Inputs, Text, read_dev
from fewlabel.training.label_counts import LabelCounts
from fewlabel.training.methods import Trainer
from fewlabel.training.options import SELF_TRAINING_LIMIT
from fewlabel.training.rule_features import RULES, with_rules
from fewlabel.training.spec import ModelSpec
from fewlabel.training.supervision import Labels
lazy from fewlabel.training.answers import project_clusters
lazy from fewlabel.training.encoder import train_with_encoder
lazy from fewlabel.training.firm_rules import with_untaught_rules
lazy from fewlabel.training.rule_warnings import warn_about_rules
lazy from fewlabel.training.word_clusters import CLUSTERS, clusters_help, with_clusters

# Much raw text gives millions of features a weight below this, which is dropped.
_MUCH_RAW_TEXT, _NEGLIGIBLE_WEIGHT = 50_000, 0.003


def train(inputs: Inputs, backend: Backend) -> Model:
    options, rules, init = inputs.options, inputs.rules, inputs.init
    device = open_device(options.device)

    # Read the inputs.
    text = backend.read(inputs)
    options.require_effect(bool(rules), bool(rules and rules.constraints), bool(text.raw))
    fitter = Fitter(options, text.spec.c, device, read_dev(options, text.spec))
    counts = backend.count(rules, _raw_limit(inputs))
    if rules:
        warn_about_rules(rules, counts, text.spec.tokeniser, inputs.project_rules)

    # Build the features.
    spec = _with_learned_features(inputs, text, counts, fitter)
    data = backend.index(spec, fitter, inputs.project_labels)

    # Gather the supervision, and let the method fit it.
    start = data.model.weights_from(init.parameters) if init else None
    trainer = Trainer(data, fitter, Labels(spec.margin), counts.labelled_tokens > 0, start)
    with stopwatch() as seconds:
        if options.encoder:
            model = train_with_encoder(trainer, init)
        else:
            model = replace(data.model, weights=trainer.run())
    report = {**fitter.report, "seconds": seconds(), **_describe(inputs, text, counts, model)}

    # Make the model ready to save.
    if counts.raw_tokens >= _MUCH_RAW_TEXT:
        model.weights[np.abs(model.weights) < _NEGLIGIBLE_WEIGHT] = 0
    if rules and rules.rules:
        model = with_untaught_rules(model.compacted(), rules, counts)
        report["labels"] = len(model.labels)
    return Model(replace(model, data_traits=_data_traits(inputs, text)).compacted(), report)


def _raw_limit(inputs: Inputs) -> int | None:
    options = inputs.options
    if options.method != "auto" or inputs.rules or options.distil:
        return options.raw_limit
    if options.encoder:
        return 0  # The raw text then serves only for word clusters.
    return SELF_TRAINING_LIMIT if options.raw_limit is None else options.raw_limit


def _with_learned_features(
    inputs: Inputs, text: Text, counts: LabelCounts, fitter: Fitter
) -> ModelSpec:
    """Under `auto`, add word clusters and the rules' matches to the features."""
    spec, options, rules = text.spec, inputs.options, inputs.rules
    if rules:
        spec = replace(spec, template=spec.template.without(RULES))
    if options.method != "auto":
        return spec
    if text.raw and text.raw.tokens.columns:
        spec = plain = replace(spec, template=spec.template.without(CLUSTERS))
        if inputs.projects:  # Chosen questions are no fair sample to try the clusters on.
            spec = project_clusters(plain, text.raw.tokens, options.seed)
        else:
            texts = [each.tokens for each in (text.raw, text.labelled) if each]
            spec = with_clusters(plain, texts, options.seed)
            if (
                text.labelled
                and not rules
                and not clusters_help(plain, spec, text.labelled, fitter)
            ):
                spec = plain
    if rules and counts.rule_hits.any():
        spec = replace(spec, template=with_rules(spec.template, rules.lines))
    return spec


def _describe(inputs: Inputs, text: Text, counts: LabelCounts, model: Parameters) -> dict[str, Any]:
    options, spec = inputs.options, text.spec
    sources = {
        "rules": inputs.rules,
        "raw text": counts.raw_tokens,
        "clusters": text.raw and CLUSTERS in model.template.word_lists,
        "encoder": options.encoder,
    }
    used = [name for name, is_used in sources.items() if is_used]
    return {
        "method": options.method if used else "supervised",
        "used": used,
        "preset": spec.preset,
        "c": spec.c if math.isfinite(spec.c) else "inf",  # JSON has no infinity.
        "l1": options.l1,
        "margin": spec.margin,
        "scheme": spec.scheme.name,
        "sequences": counts.labelled_sequences,
        "tokens": counts.labelled_tokens,
        "labels": len(model.labels),
        "features": len(model.nodes) + len(model.edges),
        "weights": weight_count(model.layout.nodes) + weight_count(model.layout.edges),
    }


def _data_traits(inputs: Inputs, text: Text) -> dict[str, Any]:
    """What `tag` and `eval` need to know in order to read files like the training data."""
    columns = next(each for each in (text.labelled, text.raw) if each).tokens.columns
    words = (str(word).strip() for column in columns[:1] for word in column.values)
    return {
        "columns": len(columns),
        "spaced_tokens": any(" " in word for word in words),
        "label_column": inputs.options.label_column,
        "partial": inputs.options.partial,
    }
