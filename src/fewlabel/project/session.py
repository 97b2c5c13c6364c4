"""An open project: answers go to the store and the loop, and a thread retrains behind them."""

import hashlib
import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fewlabel.active import questions
from fewlabel.active.loop import STRATEGIES, Loop
from fewlabel.active.pool import Pool
from fewlabel.active.questions import Part, Question
from fewlabel.classify.training import require_class_rules
from fewlabel.formats.annotations.project import Project
from fewlabel.formats.reading import Reading
from fewlabel.project import importing
from fewlabel.project.store import ConflictError, Store
from fewlabel.project.workspace import Workspace, tokeniser_of
from fewlabel.rules.files import RuleSet
from fewlabel.rules.matching import Matcher
from fewlabel.rules.safe_regex import SlowRuleError
from fewlabel.rules.syntax import NOTHING, parse_rules
from fewlabel.runtime.arrays import I64
from fewlabel.runtime.errors import InputError, log, quote, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.threads import thread_count
from fewlabel.text.judgements import CHECK, EDIT, IMPORT, KINDS, QUESTION, SKIP, WORD, Answer
from fewlabel.training.answers import late_types, project_labels
from fewlabel.training.options import CONTEXT, TrainOptions

_PLANNED = 30  # Questions, for all who are answering until the next retraining ends.
_LEASE_SECONDS = 120
_CHECK_EVERY = 8
_PATIENCE_SECONDS = 30
_QUICK_TO_TEACH = 20_000  # Tokens.


class StaleError(InputError):
    """The request comes from a page that shows another project, or another text."""


class Options(NamedTuple):
    strategy: str = "auto"
    context: int = CONTEXT
    encoder: PathLike | None = None
    checks: bool = True
    threads: int = 0
    seed: int = 0

    @property
    def training(self) -> TrainOptions:
        return TrainOptions(encoder=self.encoder, threads=self.threads, seed=self.seed)


class State(NamedTuple):
    """What new documents, types or firm rules replace as a whole."""

    workspace: Workspace
    loop: Loop
    checks: I64  # The sequences that are kept for checks, in their order.


def rule_set(lines: Sequence[str]) -> RuleSet:
    return RuleSet(list(lines), parse_rules((quote(line), line) for line in lines), [])


def stamp_of(text: str) -> str:
    """Tells a document from another that has its number after an import is taken back."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _overlap(a: Answer, b: Answer) -> bool:
    if a.word or b.word:
        return a.word == b.word
    return (
        any(s < y and x < e for s, e in a.stretches for x, y in b.stretches) or a.asked == b.asked
    )


class Session:
    """Threads may share it. Whoever reads `state` or `project` at length holds `lock`."""

    def __init__(self, store: Store, options: Options) -> None:
        require_choice(
            "the strategy", options.strategy, [name for name in STRATEGIES if name != "ssal"]
        )
        self.store, self.project, self.options = store, store.project, options
        self.lock, self._rebuilding = threading.Condition(), threading.Lock()
        self._teaching = threading.Lock()
        self.state: State | None = None
        self.answers_of: dict[int, list[Answer]] = defaultdict(list)
        self.changes = self.learned = 0  # How many there have been, and how many the model knows.
        self.failure: str | None = None
        self._leases: dict[str, tuple[Question, float]] = {}
        self._is_closed = False
        try:
            self._rebuild(documents=True)
        except SlowRuleError:  # The project must open, and only the page can remove such a rule.
            self._remove_slow_rules()
            self._rebuild(documents=True)
        self._trainer = threading.Thread(target=self._keep_learning, daemon=True)
        self._trainer.start()

    def _remove_slow_rules(self) -> None:
        project = self.project
        lists = [line for line in project.rule_lines() if line.startswith("@")]
        for number, (line, _) in project.rules.items():
            try:
                matcher = Matcher(rule_set([*lists, line]).rules)
                matcher.require_quick_on([each.text for each in project.documents])
            except SlowRuleError as error:
                log.warning(f"{error}. This rule was removed from the project: {line}")
                self.store.change_rules([number], [], given=False)

    def close(self) -> None:
        with self.lock:
            self._is_closed = True
            self.lock.notify_all()
        self._trainer.join()
        self.store.close()

    @property
    def revision(self) -> int:
        return next(reversed(self.project.answers), 0)

    def _changed(self) -> None:
        self.changes += 1
        self.lock.notify_all()

    def _keep_learning(self) -> None:
        while True:
            with self.lock:
                self.lock.wait_for(lambda: self._is_closed or self.learned < self.changes)
                if self._is_closed:
                    return
                changes, loop = self.changes, self.state and self.state.loop
                label_ids = loop.label_ids.copy() if loop else None
            try:
                if loop:
                    loop.learn(label_ids)
                    loop.plan(_PLANNED, label_ids)
                self.failure = None
            except Exception as error:  # The page must say so, and the answers are safe.
                self.failure = f"retraining failed ({type(error).__name__}: {error})"
                log.warning(self.failure)
            with self.lock:
                self.learned = changes
                self.lock.notify_all()

    def wait_until_learned(self) -> None:
        with self.lock:
            wanted = self.changes
            self.lock.wait_for(lambda: self.learned >= wanted, _PATIENCE_SECONDS)

    def _rebuild(self, documents: bool = False, features: bool = False) -> None:
        """Others go on with the old state meanwhile. The change and this hold `_rebuilding`."""
        with self.lock:
            old, options, project = self.state, self.options, self.project.snapshot()
        if not project.documents:
            return
        workspace = (
            old.workspace if old and not documents else Workspace.of(project, options.training)
        )
        if not len(workspace.segments):
            return
        labels = project_labels(project)
        if old and not (documents or features):
            pool, checks = old.loop.pool.with_labels(labels), old.checks
        else:
            pool = workspace.source.pool(labels, rule_set(project.rule_lines(of_words=False)))
            checks = workspace.check_order()[: None if options.checks else 0]
        if len(pool) <= _QUICK_TO_TEACH:
            pool.teach()
        loop = Loop(
            pool, options.strategy, options.context, options.seed, thread_count(options.threads)
        )
        loop.answers.late_types = {} if project.has_classes else late_types(project)
        loop.held_out[workspace.tokens_in(workspace.with_twins(checks))] = True
        with self.lock:
            self.state = State(workspace, loop, checks)
            self._leases.clear()
            if workspace.preset and project.settings.get("chosen_preset") != workspace.preset:
                self.store.set(chosen_preset=workspace.preset)  # For `train`.
            self.answers_of.clear()
            for answer in self.project.answers.values():
                self.answers_of[answer.document].append(answer)
            self._follow(list(self.answers_of), self.project.answers.values())
        if pool.needs_teaching:
            threading.Thread(target=self._teach, args=(pool,), daemon=True).start()

    def _teach(self, pool: Pool) -> None:
        """Let the rules teach a large pool while questions are being answered."""
        with self._teaching:
            if self.state is None or self.state.loop.pool is not pool:
                return
            try:
                pool.teach()
            except (InputError, MemoryError) as error:  # The rules still serve as they stand.
                log.warning(f"the rules could not teach the model ({error})")
        with self.lock:
            self._changed()

    def _follow(
        self, documents: Iterable[int], closed: Iterable[Answer], rules: bool = True
    ) -> None:
        """Bring the loop up to the store."""
        if self.state:
            workspace, loop, _ = self.state
            for document in documents:
                loop.answers.record(
                    loop.label_ids, workspace.segments, document, self.answers_of[document]
                )
            for answer in closed:
                loop.answers.record_date(workspace.segments, answer)
                if answer.kind not in (IMPORT, EDIT) and (
                    question := workspace.question_of(answer, loop.context)
                ):
                    loop.close(question)
            if rules:
                loop.rules = rule_set(self.project.rule_lines()).rules
        self._changed()

    def _next_check(self, state: State, leased: set[Question]) -> Question | None:
        bounds = state.workspace.segments.bounds
        for first, end in zip(
            bounds[state.checks].tolist(), bounds[state.checks + 1].tolist(), strict=True
        ):
            question = Question(CHECK, (Part(first, first, end, end),))
            is_untouched = (state.loop.label_ids[first:end] == state.loop.unknown).all()
            if is_untouched and question not in leased and state.loop.is_open(question):
                return question
        return None

    def _is_check_due(self) -> bool:
        kinds = [
            answer.kind
            for answer in itertools.islice(
                reversed(self.project.answers.values()), _CHECK_EVERY - 1
            )
        ]
        return len(kinds) == _CHECK_EVERY - 1 and set(kinds) <= {QUESTION, WORD}

    def _pick(self, who: str, wants_check: bool) -> Question | None:
        if self.state is None:
            return None
        now = time.monotonic()
        self._leases = {name: lease for name, lease in self._leases.items() if lease[1] > now}
        own, loop = self._leases.pop(who, None), self.state.loop
        if own and not wants_check and loop.is_open(own[0]):
            return own[0]
        leased = {question for question, _ in self._leases.values()}
        if (wants_check or self._is_check_due()) and (
            check := self._next_check(self.state, leased)
        ):
            return check
        shown = [part for question in leased for part in question.parts]
        return loop.ask(
            lambda each: any(part.low <= each.parts[0].first < part.high for part in shown)
        )

    def ask(self, who: str, wants_check: bool = False) -> Question | None:
        """A question that nobody else has before them. Call it holding `lock`."""
        question = self._pick(who, wants_check)
        if question is None and self.state:
            self._changed()
            self.wait_until_learned()
            leased = {each for each, _ in self._leases.values()}
            question = self._pick(who, wants_check) or self._next_check(self.state, leased)
        if question:
            self._leases[who] = question, time.monotonic() + _LEASE_SECONDS
        return question

    def has_text(self, document: int, stamp: str) -> bool:
        documents = self.project.documents
        return document < len(documents) and stamp_of(documents[document].text) == stamp

    def ask_again(self, who: str, asked: Answer) -> Question | None:
        """The question of an answer or a draft, if it is open. Call it holding `lock`."""
        if self.state is None or asked.document >= len(self.state.workspace.segments.documents) - 1:
            return None
        workspace, loop, _ = self.state
        question = workspace.question_of(asked, loop.context)
        if not (question and asked.kind not in (IMPORT, EDIT) and loop.is_open(question)):
            return None
        if question.kind == questions.WORD:
            question = question._replace(parts=loop.uses_of(question.parts[0].first))
        elif asked.kind == CHECK or loop.held_out[question.parts[0].first]:
            question = question._replace(kind=CHECK)
        self._leases[who] = question, time.monotonic() + _LEASE_SECONDS
        return question

    def _require_sound(self, answer: Answer) -> None:
        require_choice("the answer's kind", answer.kind, KINDS)
        state, project = self.state, self.project
        if not state or not 0 <= answer.document < len(state.workspace.segments.documents) - 1:
            raise InputError(f"there is no document {answer.document}; reload the page")
        whole = (0, len(project.documents[answer.document].text))
        for runs in ([answer.asked], answer.stretches, answer.spans):
            ends = [whole[0], *(at for run in runs for at in run[:2]), whole[1]]
            if ends != sorted(ends) or any(run[0] == run[1] for run in runs):
                raise InputError("stretches and spans must be in order, apart, and within the text")
        if not all(
            any(a <= span.start and span.end <= b for a, b in answer.stretches)
            for span in answer.spans
        ):
            raise InputError("each span must lie within a stretch that the answer covers")
        known = state.loop.pool.model.span_windows.tags.type_names
        for span in answer.spans:
            require_choice(
                "the type",
                span.label,
                [name for name in project.types if name in (*known, NOTHING)],
            )
        if answer.kind == WORD:
            require_choice("the type", answer.label, [NOTHING, *project.types])
        if (answer.kind in (WORD, SKIP)) == bool(answer.stretches) or (
            answer.kind != WORD and answer.label
        ):
            raise InputError(f"this is no answer of the kind {answer.kind}")
        if project.has_classes and [span[:2] for span in answer.spans] != [whole] * (
            answer.kind != SKIP
        ):
            raise InputError("choose a class for the whole text")

    def answer(self, key: str, answer: Answer, seen: int, replaces: int | None = None) -> Answer:
        """Save an answer once, however often it is sent. `seen` is the revision that was shown."""
        with self.lock:
            if saved := self.store.with_key(key):
                return saved
            self._require_sound(answer)
            if answer.rule:
                rule_set([answer.rule])
            if replaces is not None and replaces not in self.project.answers:
                raise ConflictError("this answer has been changed or removed meanwhile")
            later = itertools.takewhile(
                lambda each: each.id > seen, reversed(self.project.answers.values())
            )
            for other in later:
                if (
                    other.kind != SKIP
                    and (other.document == answer.document or other.word)
                    and _overlap(other, answer)
                ):
                    if (other.pieces(), other.label) == (answer.pieces(), answer.label):
                        return other
                    if answer.kind != SKIP:
                        raise ConflictError("someone has answered this differently meanwhile")
            old = self.project.answers.get(replaces or 0)
            answer = self.store.add_answer(key, answer, replaces)
            if old:
                self.answers_of[old.document].remove(old)
            self.answers_of[answer.document].append(answer)
            self._leases.pop(answer.who, None)
            self._follow(
                {answer.document, (old or answer).document},
                [answer],
                bool(answer.word or (old and old.word)),
            )
            return answer

    def undo(self, number: int, who: str, restore: bool) -> Question | None:
        """Gives the question back, if it is open again."""
        with self.lock:
            if (answer := self.project.answers.get(number)) is None or self.state is None:
                raise ConflictError("this answer has been changed or removed meanwhile")
            self.store.undo(answer, who, restore)
            own = [
                each for each in self.project.answers.values() if each.document == answer.document
            ]
            self.answers_of[answer.document] = own
            workspace, loop, _ = self.state
            question = workspace.question_of(answer, loop.context)
            if question and answer.kind not in (IMPORT, EDIT):
                loop.reopen(question)
            self._follow([answer.document], own)
            self.wait_until_learned()  # Or the guess would be the very answer that was undone.
            return self.ask_again(who, answer)

    def add_type(self, name: str) -> None:
        with self._rebuilding:
            with self.lock:
                self.store.add_types(
                    [importing.type_name(name, self.project.types, self.project.has_classes)]
                )
            self._rebuild()

    def change_rules(self, removed: Sequence[int], added: Sequence[str]) -> None:
        with self._rebuilding:
            require_quick_rules(self.project, added)
            with self.lock:
                own = [line for line, is_given in self.project.rules.values() if not is_given]
                added = [line for line in added if line not in own]
                is_firm = change_rules(self.store, removed, added, given=False)
            self._rebuild(features=is_firm)

    def import_files(
        self, paths: Sequence[PathLike], reading: Reading, folder: str = ""
    ) -> importing.Imported:
        with self._rebuilding:
            with self.lock:
                imported = importing.import_files(
                    self.store, paths, reading, tokeniser_of(self.project), True, folder
                )
            self._rebuild(documents=True)
        return imported

    def undo_import(self, key: str | None = None) -> None:
        with self._rebuilding:
            with self.lock:
                self.store.undo_import(key)
                self.state = None
                self.answers_of.clear()
            self._rebuild(documents=True)


def require_quick_rules(project: Project, lines: Sequence[str]) -> None:
    """Refuse a slow regular expression before it is saved."""
    lists = [line for line, _ in project.rules.values() if line.startswith("@")]
    matcher = Matcher(rule_set([*lists, *lines]).rules)
    matcher.require_quick()
    matcher.require_quick_on([each.text for each in project.documents])


def change_rules(store: Store, removed: Sequence[int], added: Sequence[str], given: bool) -> bool:
    """Their types join the project's. Returns whether the features must be found again."""
    before, after = store.project, store.project.snapshot()
    after.rules = {k: rule for k, rule in after.rules.items() if k not in removed}
    after.rules |= {-1 - k: (line, given) for k, line in enumerate(added)}
    old, new = (rule_set(each.rule_lines(of_words=False)).rules for each in (before, after))
    types = list(before.types)
    if before.has_classes:
        require_class_rules(new, types)
    for name in dict.fromkeys(rule.label for rule in new if rule.label != NOTHING):
        types.append(importing.type_name(name, types, before.has_classes))
    store.add_types(types)
    store.change_rules(removed, added, given)
    return any(rule.is_firm for rule in (*old, *new))
