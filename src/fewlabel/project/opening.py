"""Opens or creates a project, and adds the types, rules and files given to `fewlabel annotate`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewlabel.classify.examples import read_examples, require_labels
from fewlabel.classify.features import as_tokens
from fewlabel.features.template import preset_names
from fewlabel.formats.annotations.project import Project
from fewlabel.formats.labelled import read_labelled
from fewlabel.formats.reading import Reading
from fewlabel.project.importing import import_files
from fewlabel.project.rule_changes import change_rules, require_quick_rules
from fewlabel.project.store import Store
from fewlabel.project.tokenised import tokeniser_of
from fewlabel.project.type_names import type_name
from fewlabel.rules.files import Sources, load_word_rules
from fewlabel.runtime.errors import InputError, count, log, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Repairs
from fewlabel.text.tokeniser import SPLITS
from fewlabel.text.tokens import Column, Corpus


def open_project(
    folder: PathLike,
    paths: Sequence[PathLike] = (),
    *,
    labels: Sequence[str] = (),
    rules: Sources | None = None,
    classify: bool = False,
    preset: str | None = None,
    split: str | None = None,
    reading: Reading = Reading(),  # noqa: B008
) -> Store:
    """Return the project's store. The arguments are saved in it, so later runs keep them."""
    if preset:
        require_choice(
            "the preset",
            preset,
            [name for name in preset_names() if name not in ("lines", "tagged")],
        )
    if split:
        require_choice("split", split, SPLITS)
    given = None if rules is None else load_word_rules(rules, reading.encoding)
    store = Store(folder)
    project = store.project
    try:
        if classify and not project.has_classes and project.answers:
            raise InputError(f"{folder} has answers about spans; start another project for classes")
        settings = {"classes": classify, "preset": preset, "split": split}
        store.set(**{name: value for name, value in settings.items() if value})
        for name in labels:
            store.add_types([type_name(name, project.types, project.has_classes)])
        if given:
            old = [number for number, (_, is_given) in project.rules.items() if is_given]
            require_quick_rules(project, given.lines)
            change_rules(store, old, given.lines, given=True)
        if paths:
            imported = import_files(store, paths, reading, tokeniser_of(project))
            for note in imported.notes:
                log.warning(note)
            log.info(
                f"Added {count(imported.documents, 'document')}; {imported.answers:,} came with "
                f"answers, and {imported.guesses:,} with guesses."
            )
            if imported.corrected:
                log.info(f"Corrected the class of {count(imported.corrected, 'row')}.")
            if imported.cleared:
                log.info(f"Removed the class of {count(imported.cleared, 'row')}.")
            if imported.new_types:
                kind = "classes" if project.has_classes else "types"
                log.info(f"New {kind}: {', '.join(imported.new_types)}.")
    except BaseException:
        store.close()
        raise
    return store


def read_test(path: PathLike, project: Project, reading: Reading) -> Corpus:
    """Read the labelled file that the learning curve is scored on, tokenised like the project."""
    if project.has_classes:
        texts = read_examples(path, None, reading)
        require_labels(texts, reading)
        texts = [text for text in texts if text.label]
        return Corpus(
            as_tokens([text.text for text in texts]), Column.of([text.label for text in texts])
        )
    repairs = Repairs()
    corpus = read_labelled(path, None, reading, repairs).corpus(tokeniser_of(project), repairs)
    repairs.report()
    if not corpus.tokens.columns:
        raise InputError(f"{path}: this data lists features; give its text")
    return Corpus(replace(corpus.tokens, bounds=np.unique(corpus.tokens.bounds)), corpus.labels)
