"""Reading what `train` is given: labelled data, projects, raw text, rules, a template, a model."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewlabel.crf.model import Model, load_tagger
from fewlabel.features.template import Template, parse_template, preset_template, read_template
from fewlabel.formats.annotations.project import Project, is_project, read_project
from fewlabel.formats.annotations.unopened import NOTE as UNOPENED
from fewlabel.formats.arguments import Data, as_list, given_text, paths_and_texts
from fewlabel.formats.labelled import (
    Labelled,
    labelled_items,
    read_labelled,
    require_reading_options_apply,
)
from fewlabel.rules.files import (
    RuleSet,
    load_rules,
    rule_sources,
    with_project_rules,
)
from fewlabel.runtime.errors import InputError, NothingFoundError, log
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Repairs
from fewlabel.text.schemes import recognise
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Column, Corpus
from fewlabel.training.options import TrainOptions
from fewlabel.training.spec import ModelSpec, choose_spec
lazy from fewlabel.formats.unlabelled import read_unlabelled
lazy from fewlabel.training.answers import answered_corpus, project_labels, word_answers

_MALLET_COST = 10.0  # Mallet's default variance.


@dataclass(frozen=True)
class Inputs:
    """The inputs of one run. The small ones are read already, and the texts are not."""

    options: TrainOptions  # With the defaults that projects and rules imply.
    labelled: Sequence[Any]
    raw: Sequence[Data]
    projects: Sequence[Project]
    rules: RuleSet | None
    has_labels: bool
    template: Template | None
    init: Model | None
    raw_documents: Sequence[PathLike] = ()  # Files from folders; a bad one is only reported.

    @property
    def project_rules(self) -> set[str]:
        return {line for project in self.projects for line in project.rule_lines()}

    @property
    def project_labels(self) -> list[str]:
        """The labels of the projects' types, which the model gets even if no answer has them."""
        answered = (project for project in self.projects if project.has_labels)
        return [label for project in answered for label in project_labels(project)]


class Text(NamedTuple):
    spec: ModelSpec
    labelled: Corpus | None
    raw: Corpus | None


def _read_project(path: PathLike) -> Project:
    project = read_project(path)
    if project.has_classes:
        raise InputError(f"{path}: this project gives texts a class; use `fewlabel classify train`")
    return project


def _read_template(options: TrainOptions) -> Template | None:
    if options.template is None:
        return None if options.preset is None else preset_template(options.preset)
    if (text := given_text(options.template)) is not None:
        return parse_template(text, "the template")
    return read_template(options.template, options.encoding)


def _with_project_defaults(options: TrainOptions, project: Project) -> TrainOptions:
    settings, has_features = project.settings, options.template or options.init
    preset = None if has_features else settings.get("preset", settings.get("chosen_preset"))
    return replace(
        options, split=options.split or settings.get("split"), preset=options.preset or preset
    )


def _with_rule_defaults(options: TrainOptions, rules: RuleSet, has_labels: bool) -> TrainOptions:
    if rules.constraints and not options.c and not options.preset:
        options = replace(options, c=_MALLET_COST)
    if has_labels or options.scheme != "auto":
        return options
    scheme = "iob2"
    if not rules.rules:
        labels = Column.of([target.label for each in rules.constraints for target in each.targets])
        bounds = np.array([0, len(labels.ids)])
        scheme = recognise(labels, bounds, lambda _token: rules.constraints[0].place).name
    return replace(options, scheme="iob2" if scheme == "iob1" else scheme)


def _without_word_answers(rules: RuleSet, projects: Sequence[Project]) -> RuleSet | None:
    """Drop the rules that stand for answers about words, which `answered_corpus` turns into labels.

    Meeting them by generalized expectation as well is slow, and makes the model less accurate.
    """
    answered = {line for each in projects if each.has_labels for line in word_answers(each)}
    kept = rules._replace(
        lines=[line for line in rules.lines if line not in answered],
        rules=[rule for rule in rules.rules if rule.text not in answered],
    )
    return kept if kept.rules or kept.constraints else None


def _reusable(data: Data | None) -> Data | None:
    return list(data) if isinstance(data, Iterator) else data


def gather_inputs(options: TrainOptions) -> Inputs:
    """A project adds its answers, its rules and its text to whatever else is given."""
    options = replace(options, unlabelled=_reusable(options.unlabelled), dev=_reusable(options.dev))
    items = [] if options.data is None else labelled_items(options.data, options.labels)
    paths = list(map(Path, filter(is_project, items)))
    labelled = [item for item in items if not is_project(item)] if paths else items
    projects = list(map(_read_project, paths))
    has_labels = bool(labelled) or any(project.has_labels for project in projects)
    given_rules = None if options.rules is None else rule_sources(options.rules)
    if projects:
        options = _with_project_defaults(options, projects[0])
        if not (has_labels or given_rules or any(project.rules_text() for project in projects)):
            raise InputError(
                f"{paths[0]}: this project has no answer and no rule yet; give some with "
                "`fewlabel annotate`"
            )

    sources = with_project_rules(paths, given_rules) if options.uses_rules else None
    rules = None if sources is None else load_rules(sources, options.encoding)
    if rules and has_labels and options.method == "auto":
        rules = _without_word_answers(rules, projects)
    if rules:
        options = _with_rule_defaults(options, rules, has_labels)
    raw: list[Data] = [*paths, *([] if options.unlabelled is None else [options.unlabelled])]
    init = options.init
    if init is not None and not isinstance(init, Model):
        init = load_tagger(init, encoding=options.encoding)
    if init and init.parameters.encoder and not options.encoder:
        log.warning("the model given to --init has an encoder, which is left out; pass --encoder")
    options.require_data(has_labels, rules is not None, bool(raw))
    _require_reading_applies(options, labelled)
    return Inputs(
        options,
        labelled,
        raw if options.uses_raw_text else [],
        projects,
        rules,
        has_labels,
        _read_template(options),
        init,
    )


def _read_labelled(inputs: Inputs, repairs: Repairs, is_share: bool) -> Labelled:
    options, nothing = inputs.options, Labelled([], [])
    if not inputs.labelled:
        return nothing
    try:
        data = read_labelled(inputs.labelled, options.labels, options.reading, repairs)
    except NothingFoundError:
        if is_share or inputs.projects:
            return nothing
        raise
    if is_share and not any(document.spans for document in data.documents):
        # A share is drawn from all through the files, so this one holds no opened text.
        for document in data.documents:
            repairs.note(UNOPENED, document.place)
        raw = [replace(document, spans=None) for document in data.documents]
        return Labelled(data.corpora, [], [*data.unlabelled, *raw])
    return data


def _read_raw(inputs: Inputs, width: int, is_share: bool) -> Iterator[Labelled]:
    sources = [(each, False) for each in inputs.raw] + [(f, True) for f in inputs.raw_documents]
    alone = not inputs.has_labels
    for source, is_found in sources:
        try:
            yield read_unlabelled(source, inputs.options.reading, width, is_found, alone)
        except InputError as error:
            if is_share and isinstance(error, NothingFoundError):
                continue
            if not is_found:
                raise
            log.warning(str(error))


def _joined_raw(inputs: Inputs, data: Labelled, width: int, is_share: bool) -> Labelled:
    """The raw text, with the documents among the labelled data that nobody has labelled."""
    parts, options = list(_read_raw(inputs, width, is_share)), inputs.options
    documents = [document for part in parts for document in part.documents]
    if options.uses_raw_text and options.weights != "observed":
        documents += data.unlabelled
    return Labelled([corpus for part in parts for corpus in part.corpora], documents)


def _require_reading_applies(options: TrainOptions, labelled: list[Any]) -> None:
    """Refuse an option that says how to read a kind of file that was not given."""
    if not any(map(options.is_set, ("label_column", "text_column", "offsets", "label_map"))):
        return
    raw = [] if options.unlabelled is None else paths_and_texts(options.unlabelled)
    items = [*labelled, *([] if options.dev is None else as_list(options.dev))]
    items += [item for item in raw if not isinstance(item, str)]
    require_reading_options_apply(items, options.reading)


def read_text(inputs: Inputs, spec: ModelSpec | None = None, is_share: bool = False) -> Text:
    """Read and tokenise the texts, choosing the spec from them unless it is given.

    A cluster's worker reads one share of the files, which may lack labelled or raw text.
    """
    options, repairs = inputs.options, Repairs()
    data = _read_labelled(inputs, repairs, is_share)
    projects = [project for project in inputs.projects if project.has_labels]
    notes = Repairs()

    def tokenise(tokeniser: Tokeniser) -> Corpus:
        nonlocal notes
        notes = Repairs()  # Only those of the tokeniser that is chosen in the end.
        answers = [
            answered_corpus(each, tokeniser, inputs.rules, options.seed) for each in projects
        ]
        return Labelled([*data.corpora, *answers], data.documents).corpus(tokeniser, notes)

    choose = functools.partial(choose_spec, options, inputs.template, inputs.init)
    labelled = None
    if data.corpora or data.documents or projects:
        spec, labelled = (spec, tokenise(spec.tokeniser)) if spec else choose(data, tokenise)
    repairs.report()
    notes.report()

    template = spec.template if spec else inputs.template
    raw = _joined_raw(inputs, data, template.width if template else 1, is_share)
    has_raw = bool(raw.corpora or raw.documents)
    if spec:
        return Text(spec, labelled, raw.corpus(spec.tokeniser, Repairs()) if has_raw else None)
    if not has_raw or inputs.labelled:
        raise NothingFoundError("found no text to learn from")
    spec, corpus = choose(raw, lambda tokeniser: raw.corpus(tokeniser, Repairs()))
    return Text(spec, None, corpus)


def read_dev(options: TrainOptions, spec: ModelSpec) -> Corpus | None:
    if options.dev is None:
        return None
    repairs = Repairs()
    dev = read_labelled(options.dev, None, options.reading, repairs).corpus(spec.tokeniser, repairs)
    repairs.report()
    if not dev.tokens.attributes and len(dev.tokens.columns) < spec.template.width:
        raise InputError(f"{dev.tokens.place(0)}: found fewer columns than in the training data")
    return dev
