"""An annotation project while it is open: the one object that the page's routes call.

Each change is saved in the store first, then applied to the learner, and then learned in the
background.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence

from fewlabel.active.loop import STRATEGIES
from fewlabel.active.questions import Question
from fewlabel.formats.reading import Reading
from fewlabel.project import answer_checks, importing, rule_changes
from fewlabel.project.asking import QuestionPicker
from fewlabel.project.learner import Learner, build_learner
from fewlabel.project.options import SessionOptions
from fewlabel.project.retraining import Retrainer
from fewlabel.project.store import ConflictError, Store
from fewlabel.project.tokenised import tokeniser_of
from fewlabel.project.type_names import type_name
from fewlabel.rules.safe_regex import SlowRuleError
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.text.judgements import Answer


class Session:
    """Threads may share a session. Hold `lock` for a consistent view of `learner` and `project`."""

    def __init__(self, store: Store, options: SessionOptions) -> None:
        strategies = [name for name in STRATEGIES if name != "ssal"]
        require_choice("the strategy", options.strategy, strategies)
        self.store, self.project, self.options = store, store.project, options
        self.lock = threading.Condition()
        self.learner: Learner | None = None  # None while the project has no text.
        self.answers_of: dict[int, list[Answer]] = defaultdict(list)  # By document.
        self.retrainer = Retrainer(self.lock, lambda: (learner := self.learner) and learner.loop)
        self._picker = QuestionPicker(self.project)
        self._rebuilding = threading.Lock()
        try:
            self._rebuild(new_documents=True)
        except SlowRuleError:  # The project must open, since rules are removed only on its page.
            rule_changes.remove_slow_rules(store)
            self._rebuild(new_documents=True)
        self.retrainer.start()

    def close(self) -> None:
        self.retrainer.stop()
        self.store.close()

    @property
    def revision(self) -> int:
        """The id of the newest answer, or 0."""
        return next(reversed(self.project.answers), 0)

    def require_learner(self) -> Learner:
        if self.learner is None:
            raise InputError("this project has no documents yet; add some")
        return self.learner

    def wait_until_learned(self) -> None:
        self.retrainer.wait()

    def ask(self, who: str, wants_check: bool = False) -> Question | None:
        """Return a question that nobody else is being shown. The caller holds `lock`."""
        if self.learner is None:
            return None
        if question := self._picker.pick(self.learner, who, wants_check):
            return question
        self.retrainer.request()  # Retraining plans more questions.
        self.retrainer.wait()
        learner: Learner | None = self.learner  # It may have been replaced during the wait.
        return learner and (
            self._picker.pick(learner, who, wants_check) or self._picker.pick_check(learner, who)
        )

    def ask_again(self, who: str, answer: Answer) -> Question | None:
        """Return the question of a draft or an undone answer, if open. The caller holds `lock`."""
        return self.learner and self._picker.pick_again(self.learner, who, answer)

    def answer(self, key: str, answer: Answer, seen: int, replaces: int | None = None) -> Answer:
        """Save an answer and return it with its id. A `key` that is sent again saves nothing new.

        `seen` is the revision that the person was shown. `replaces` is the id of an earlier answer
        that this one corrects.
        """
        with self.lock:
            if saved := self.store.with_key(key):
                return saved
            answer_checks.require_valid_answer(answer, self.project, self.learner)
            old = None if replaces is None else answer_checks.saved_answer(self.project, replaces)
            if same := answer_checks.find_concurrent_answer(answer, self.project, seen):
                return same
            answer = self.store.add_answer(key, answer, replaces)
            if old:
                self.answers_of[old.document].remove(old)
            self.answers_of[answer.document].append(answer)
            self._picker.release(answer.who)
            changed = [answer, old] if old else [answer]
            documents = {each.document for each in changed}
            self._update_learner(documents, [answer], new_rules=any(each.word for each in changed))
            return answer

    def undo(self, answer_id: int, who: str, restore: bool) -> Question | None:
        """Remove an answer, and return its question if that is open again.

        With `restore`, the answer that this one replaced applies again.
        """
        with self.lock:
            answer = answer_checks.saved_answer(self.project, answer_id)
            learner, document = self.learner, answer.document
            if learner is None:
                raise ConflictError("an import is being undone; try again in a moment")
            self.store.undo(answer, who, restore)
            left = [each for each in self.project.answers.values() if each.document == document]
            self.answers_of[document] = left
            if question := learner.question_of(answer):
                learner.loop.reopen(question)
            self._update_learner([document], left)
            self.retrainer.wait()  # Otherwise the model would suggest the answer that was undone.
            return self.ask_again(who, answer)

    def add_type(self, name: str) -> None:
        project = self.project
        with self._rebuilding:
            with self.lock:
                self.store.add_types([type_name(name, project.types, project.has_classes)])
            self._rebuild()

    def change_rules(self, removed: Sequence[int], added: Sequence[str]) -> None:
        with self._rebuilding:
            rule_changes.require_quick_rules(self.project, added)
            with self.lock:
                typed = [line for line, is_given in self.project.rules.values() if not is_given]
                added = [line for line in added if line not in typed]
                new_features = rule_changes.change_rules(self.store, removed, added, given=False)
            self._rebuild(new_features=new_features)

    def import_files(
        self, paths: Sequence[PathLike], reading: Reading, folder: str = ""
    ) -> importing.Imported:
        with self._rebuilding:
            with self.lock:
                tokeniser = tokeniser_of(self.project)
                imported = importing.import_files(
                    self.store, paths, reading, tokeniser, keep_going=True, folder=folder
                )
            self._rebuild(new_documents=True)
        return imported

    def undo_import(self, key: str | None = None) -> None:
        with self._rebuilding:
            with self.lock:
                self.store.undo_import(key)
                self.learner = None
                self.answers_of.clear()
            self._rebuild(new_documents=True)

    def _rebuild(self, new_documents: bool = False, new_features: bool = False) -> None:
        """Replace the learner after a change, for which the caller holds `_rebuilding`.

        The slow part runs without `lock`, so people go on answering with the old learner.
        """
        with self.lock:
            previous, project = None if new_documents else self.learner, self.project.snapshot()
        learner = build_learner(project, self.options, previous, new_features)
        if learner is None:
            return
        with self.lock:
            self.learner = learner
            self._picker.release_all()
            preset = learner.documents.preset
            if preset and project.settings.get("chosen_preset") != preset:
                self.store.set(chosen_preset=preset)  # `train PROJECT` uses the same features.
            self.answers_of.clear()
            for answer in self.project.answers.values():
                self.answers_of[answer.document].append(answer)
            self._update_learner(list(self.answers_of), self.project.answers.values())
        if learner.loop.pool.needs_teaching:
            self.retrainer.teach_in_background(learner.loop.pool)

    def _update_learner(
        self, documents: Iterable[int], answered: Iterable[Answer], new_rules: bool = True
    ) -> None:
        """Apply the saved answers about these documents to the learner, and start retraining."""
        learner = self.require_learner()
        for document in documents:
            learner.relabel(document, self.answers_of[document])
        learner.mark_answered(answered)
        if new_rules:
            learner.loop.rules = rule_changes.rule_set(self.project.rule_lines()).rules
        self.retrainer.request()
