"""Which inputs a method reads, and the order of its stages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fewlabel.crf.likelihood import with_margin
from fewlabel.crf.model import Model
from fewlabel.crf.parameters import Parameters
from fewlabel.formats.labelled import Data, as_list, read_labelled
from fewlabel.formats.reading import Reading
from fewlabel.runtime.errors import InputError, log
from fewlabel.runtime.jit import stopwatch
from fewlabel.semi.rule_features import RULES
from fewlabel.semi.rule_files import RuleSet, Sources, load_rules, pack_names
from fewlabel.text.documents import Repairs
from fewlabel.text.schemes import recognise
from fewlabel.text.tokens import Column, Corpus
from fewlabel.training import defaults
from fewlabel.training.defaults import Choices, Recipe
from fewlabel.training.fitting import Fitter
from fewlabel.training.gold import judged_part
from fewlabel.training.material import gather
from fewlabel.training.settings import RAW_LIMIT
from fewlabel.training.survey import report_census, survey
lazy from fewlabel.formats.unlabelled import read_unlabelled
lazy from fewlabel.training.cluster_trial import CLUSTERS, with_clusters
lazy from fewlabel.training.encoded import train_encoded
lazy from fewlabel.training.evidence import Evidence, LocalEvidence
lazy from fewlabel.training.methods import Learner

METHODS = ("auto", "supervised", "ge", "entropy", "self")
_GE_COST = 10.0  # Mallet's variance.
_SELF_TAUGHT_TOKENS = 100_000
_NEGLIGIBLE = 0.003  # Raw text gives millions of features weights this small.


class Inputs(NamedTuple):
    recipe: Recipe
    raw: Corpus | None
    rules: RuleSet | None


def _scheme_of_rules(rules: RuleSet) -> str:
    if rules.rules:
        return "iob2"
    labels = Column.of([target.label for each in rules.constraints for target in each.targets])
    name = recognise(
        labels, np.array([0, len(labels.ids)]), lambda _: rules.constraints[0].place
    ).name
    return "iob2" if name == "iob1" else name


@dataclass(frozen=True)
class Plan:
    method: str
    rules: Sources | None
    unlabelled: Data | None
    encoder: str | None
    distil: bool
    raw_limit: int | None
    penalty: str
    pseudo_labels: str
    from_project: bool = False

    def _require_inputs(self, has_labels: bool) -> None:
        has_rules = self.rules is not None
        has_raw = self.unlabelled is not None
        method = self.method
        for is_wrong, problem in (
            (
                not has_labels and not (has_rules and has_raw),
                "found no tokens to learn from; give labelled data, or --rules and --unlabelled",
            ),
            (
                not has_labels and method not in ("auto", "ge"),
                f"--method {method} needs labelled data",
            ),
            (method == "ge" and not has_rules, "--method ge needs --rules"),
            (
                method in ("entropy", "self") and not has_raw,
                f"--method {method} needs --unlabelled",
            ),
            (
                self.distil and not (self.encoder and has_raw),
                "--distil needs --encoder and --unlabelled",
            ),
            (
                self.encoder and method not in ("auto", "supervised"),
                "--encoder goes with --method auto or supervised",
            ),
        ):
            if is_wrong:
                raise InputError(problem)
        if has_rules and method not in ("auto", "ge"):
            log.warning(f"--method {method} does not use the rules")

    @property
    def reads_raw(self) -> bool:
        return self.unlabelled is not None and (self.method != "supervised" or self.distil)

    @property
    def has_only_packs(self) -> bool:
        """Or a project's rules, whose hits its page has shown."""
        names = as_list(self.rules or [])
        return self.from_project or all(
            isinstance(name, str) and set(name.split(",")) <= set(pack_names()) for name in names
        )

    def _read_rules(
        self, has_labels: bool, choices: Choices, reading: Reading
    ) -> tuple[RuleSet | None, Choices]:
        self._require_inputs(has_labels)
        if self.rules is None or self.method not in ("auto", "ge"):
            return None, choices
        rules = load_rules(self.rules, reading.encoding)
        if rules.constraints and not choices.c and not choices.preset:
            choices = choices._replace(c=_GE_COST)
        if not has_labels and choices.scheme == "auto":
            choices = choices._replace(scheme=_scheme_of_rules(rules))
        return rules, choices

    def read(
        self,
        items: list[Any],
        labels: Iterable[Sequence[str]] | None,
        choices: Choices,
        reading: Reading,
        repairs: Repairs,
    ) -> Inputs:
        rules, choices = self._read_rules(bool(items), choices, reading)
        recipe = (
            defaults.complete(read_labelled(items, labels, reading, repairs), choices, repairs)
            if items
            else None
        )
        if recipe and recipe.corpus and self.from_project:
            recipe = recipe._replace(corpus=judged_part(recipe.corpus))
        if self.unlabelled is None or not self.reads_raw:
            assert recipe is not None
            return Inputs(recipe, None, rules)

        template = recipe.template if recipe else choices.template
        raw = read_unlabelled(self.unlabelled, reading, template.width if template else 1)
        if recipe:
            return Inputs(recipe, raw.corpus(recipe.tokeniser, Repairs()), rules)
        recipe = defaults.complete(raw, choices, Repairs())
        return Inputs(recipe._replace(corpus=None), recipe.corpus, rules)

    def _is_plain(self, inputs: Inputs) -> bool:
        return inputs.raw is None and inputs.rules is None and not self.encoder

    def _evidence(
        self, inputs: Inputs, limit: int | None, min_count: int, kind: str, fitter: Fitter
    ) -> Evidence:
        recipe, raw, rules = inputs
        limit = RAW_LIMIT if limit is None else limit
        raw = raw.sample(limit) if raw and limit else None
        found = survey(recipe, raw, rules, fitter.partial)
        report_census(found.census, rules, self.has_only_packs)
        material = gather(
            found, self.method == "auto", min_count, "dense" if raw or rules else kind, fitter
        )
        return LocalEvidence(material, fitter.device, fitter.threads, recipe.margin, self.penalty)

    def labelled_size(self, recipe: Recipe) -> dict[str, int]:
        tokens = recipe.corpus and recipe.corpus.tokens
        return {"sequences": len(tokens.bounds) - 1 if tokens else 0, "tokens": len(tokens or ())}

    def carry_out(
        self, inputs: Inputs, fitter: Fitter, min_count: int, kind: str, earlier: Model | None
    ) -> tuple[Parameters, dict[str, Any]]:
        """The trained model, and what to report of how it was made."""
        recipe, raw, rules = inputs
        if self._is_plain(inputs):
            material = gather(
                survey(recipe, None, None, fitter.partial), False, min_count, kind, fitter
            )
            start = material.model.weights_from(earlier.parameters) if earlier else None
            with stopwatch() as seconds:
                weights = fitter.fit(
                    material.model, with_margin(material.labelled, recipe.margin), start
                )
            return replace(material.model, weights=weights), {
                "method": "supervised",
                "used": [],
                "seconds": seconds(),
            }

        is_auto = self.method == "auto"
        if rules:
            recipe = recipe._replace(template=recipe.template.without(RULES))
        if raw and is_auto and raw.tokens.columns:
            recipe = recipe._replace(template=recipe.template.without(CLUSTERS))
            # Chosen questions are no fair sample to try clusters on.
            on_trial = rules is None and not self.from_project
            recipe = recipe._replace(template=with_clusters(recipe, raw.tokens, fitter, on_trial))
        limit = self.raw_limit
        if is_auto and not rules and not self.distil:
            limit = min(
                RAW_LIMIT if limit is None else limit, 0 if self.encoder else _SELF_TAUGHT_TOKENS
            )
        evidence = self._evidence(Inputs(recipe, raw, rules), limit, min_count, kind, fitter)
        model, n_raw = evidence.outline.model, evidence.outline.n_raw
        start = model.weights_from(earlier.parameters) if earlier else None
        learner = Learner(evidence, fitter, start, self.pseudo_labels)
        with stopwatch() as seconds:
            teacher = learner.rule_teacher() if is_auto else None
            if self.encoder:
                model = train_encoded(learner, self.encoder, teacher, self.distil)
            else:
                stages = {
                    "ge": learner.expectations,
                    "entropy": learner.entropy,
                    "self": learner.self_training,
                }
                model = replace(
                    model, weights=stages.get(self.method, lambda: learner.auto(teacher))()
                )
        if n_raw >= _SELF_TAUGHT_TOKENS / 2:
            model.weights[np.abs(model.weights) < _NEGLIGIBLE] = 0
        found = {
            "rules": rules,
            "raw text": n_raw,
            "clusters": CLUSTERS in model.template.word_lists,
            "encoder": self.encoder,
        }
        used = [name for name, is_used in found.items() if is_used]
        return model, {
            "method": self.method if used else "supervised",
            "used": used,
            "seconds": seconds(),
        }
