"""The interface through which training methods use a corpus, whether it is in this process or split
over a cluster.
"""

from collections.abc import Sequence
from typing import Protocol

from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters
from fewlabel.optimize.lbfgs import Loss
from fewlabel.rules.files import RuleSet
from fewlabel.runtime.arrays import F32, F64
from fewlabel.runtime.errors import InputError
from fewlabel.training.fit import Fitter
from fewlabel.training.inputs import Inputs, Text, read_text
from fewlabel.training.label_counts import CountedText, LabelCounts, count_labels
from fewlabel.training.options import RAW_LIMIT
from fewlabel.training.spec import ModelSpec
from fewlabel.training.training_set import Supervision, TrainingSet, build_training_set


class TrainingData(Protocol):
    """All that a training method can ask of a text whose features are built."""

    @property
    def model(self) -> Parameters:
        """The labels and features, with no weights yet."""

    @property
    def rules(self) -> RuleSet | None: ...

    @property
    def counts(self) -> LabelCounts: ...

    def objective(
        self, masks: Supervision[Dataset], *others: Supervision[Loss]
    ) -> tuple[Dataset, list[Loss]]:
        """Return the likelihood's data and the further losses that these sources give."""

    def label_totals(self, weights: F32) -> F64:
        """Return the expected number of raw tokens with each label."""


class Backend(Protocol):
    """The three steps from files to `TrainingData`, which are called once each and in order."""

    def read(self, inputs: Inputs) -> Text:
        """Read and tokenise the text. Of text that is held elsewhere, return only a sample."""

    def count(self, rules: RuleSet | None, raw_limit: int | None) -> LabelCounts:
        """Keep at most `raw_limit` raw tokens, and count the labels and the rules' matches."""

    def index(self, spec: ModelSpec, fitter: Fitter, more_labels: Sequence[str]) -> TrainingData:
        """Build the features of the spec's template."""


def count_text(
    text: Text, rules: RuleSet | None, raw_limit: int, partial: bool
) -> CountedText | None:
    """Sample the raw text and count the labels. Return None if no text is left."""
    raw = text.raw and text.raw.sample(raw_limit)
    raw = raw if raw and len(raw.tokens) else None
    return (
        count_labels(text.spec, text.labelled, raw, rules, partial)
        if text.labelled or raw
        else None
    )


class LocalBackend:
    """Holds the whole text in this process."""

    def read(self, inputs: Inputs) -> Text:
        self._text, self._partial = read_text(inputs), inputs.options.partial
        return self._text

    def count(self, rules: RuleSet | None, raw_limit: int | None) -> LabelCounts:
        limit = RAW_LIMIT if raw_limit is None else raw_limit
        if (counted := count_text(self._text, rules, limit, self._partial)) is None:
            raise InputError(f"--raw-limit {limit} leaves no sequence to learn from; raise it")
        self._counted = counted
        return counted.counts

    def index(self, spec: ModelSpec, fitter: Fitter, more_labels: Sequence[str]) -> TrainingSet:
        return build_training_set(spec, self._counted, fitter, more_labels)
