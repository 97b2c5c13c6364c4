"""The options of `train`: each one's name, default, range and help, and which ones go together.

The keywords of `fewlabel.train`, the options of `fewlabel train` and the table in docs/tagging.md
all come from `TrainOptions`. This module imports nothing slow, so that `--help` is quick.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from fewlabel.runtime.errors import InputError, log
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.options import Option, declared_options, require_valid
lazy from fewlabel.crf.model import Model
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.optimize.control import Progress

type ModelOrPath = Model | PathLike
type Watcher = Callable[[Progress], bool | None]

RAW_LIMIT = 1_000_000
SELF_TRAINING_LIMIT = 100_000
CONTEXT = 6  # Tokens shown on each side of a question.


@dataclass(frozen=True)
class TrainOptions:
    data: PathLike | Iterable[Any] | None = None
    labels: Iterable[Sequence[str]] | None = None
    _: KW_ONLY

    rules: Annotated[
        PathLike | Iterable[PathLike] | None,
        Option("A rules file, or a pack such as vi-legal.", "FILE|NAME", repeated=True),
    ] = None
    unlabelled: Annotated[
        PathLike | Iterable[Any] | None,
        Option("Raw text to learn from as well.", "PATH", repeated=True),
    ] = None
    method: Annotated[
        str,
        Option(
            "How to learn from rules and raw text.",
            "NAME",
            ("auto", "supervised", "ge", "entropy", "self"),
        ),
    ] = "auto"
    encoder: Annotated[
        PathLike | None, Option("Add a frozen transformer's vectors as features.", "NAME|DIR")
    ] = None
    distil: Annotated[
        bool, Option("Let the encoder's model teach a sparse one, which runs without PyTorch.")
    ] = False
    raw_limit: Annotated[
        int | None,
        Option(
            "The most raw tokens to train on, sampled evenly from the whole text.",
            "N",
            default_help=f"{RAW_LIMIT:,}, or all on a cluster; {SELF_TRAINING_LIMIT:,} for auto "
            "with no rules",
        ),
    ] = None
    penalty: Annotated[
        str,
        Option(
            "The penalty for missing one of Mallet's constraints.", "NAME", ("auto", "kl", "l2")
        ),
    ] = "auto"
    pseudo_labels: Annotated[
        str, Option("What self-training learns from raw text.", "KIND", ("confident", "soft"))
    ] = "confident"

    template: Annotated[PathLike | None, Option("A CRF++ feature template.", "FILE")] = None
    preset: Annotated[
        str | None,
        Option(
            "A built-in feature template; `fewlabel presets` lists them.",
            "NAME",
            default_help="one that suits the data",
        ),
    ] = None
    c: Annotated[
        float | None,
        Option(
            "The L2 penalty is the sum of squared weights over 2C; inf turns it off.",
            "C",
            default_help="1 with a template, else the preset's",
            flags=("-c", "--cost"),
            least=1e-12,
            infinite=True,
        ),
    ] = None
    l1: Annotated[float, Option("The weight of the L1 penalty.", "X")] = 0.0
    margin: Annotated[
        float | None,
        Option(
            "Softmax margin: the cost added to the score of each wrong label in training.",
            "X",
            default_help="1 with a preset, else 0",
        ),
    ] = None
    min_count: Annotated[
        int, Option("Drop features that are seen fewer times.", "N", flags=("-f", "--min-count"))
    ] = 1
    weights: Annotated[
        str,
        Option(
            "Give a feature a weight for every label, or only for those it was observed with.",
            "KIND",
            ("auto", "dense", "observed"),
        ),
    ] = "auto"
    scheme: Annotated[
        str, Option("The label scheme: auto, iob1, iob2, bioes, bilou, bmes or plain.", "NAME")
    ] = "auto"
    partial: Annotated[bool, Option("Read ? and A|B as partial labels under plain tags too.")] = (
        False
    )
    split: Annotated[
        str | None,
        Option("Cut raw text into sentences, lines, paragraphs or documents.", "UNIT"),
    ] = None

    init: Annotated[
        ModelOrPath | None,
        Option("Start from this model's weights, and by default use its template and C.", "MODEL"),
    ] = None
    dev: Annotated[
        PathLike | Iterable[Any] | None,
        Option("Keep the pass that scores best on this labelled file, and stop early.", "FILE"),
    ] = None
    patience: Annotated[
        int, Option("With --dev, stop after this many passes with no better score.", "N")
    ] = 5
    tolerance: Annotated[
        float, Option("How near the optimum to stop, as a share of the objective.", "X")
    ] = 5e-4
    max_passes: Annotated[int, Option("Stop after this many passes over the data.", "N")] = 2000
    optimiser: Annotated[
        str, Option("With lbfgs, dual ascent is skipped.", "NAME", ("auto", "lbfgs"))
    ] = "auto"
    device: Annotated[str, Option("Where to compute.", "NAME", ("cpu", "cuda"))] = "cpu"
    scheduler: Annotated[
        str | None,
        Option("Work on a Dask cluster; local:N starts N workers on this computer.", "ADDRESS"),
    ] = None
    threads: Annotated[
        int | None, Option("The number of threads.", "N", default_help="one for each core")
    ] = None
    seed: Annotated[int, Option("The seed for all random choices.", "N")] = 0

    format: Annotated[str, Option("The format of the input files.", "NAME")] = "auto"
    encoding: Annotated[str | None, Option("Of files with no BOM, if it is not UTF-8.", "NAME")] = (
        None
    )
    label_column: Annotated[str | None, Option("From 0, or a CoNLL-U name such as xpos.", "N")] = (
        None
    )
    text_column: Annotated[
        str | None, Option("The column or key that holds each document's text.", "NAME")
    ] = None
    offsets: Annotated[
        str, Option("What offsets count: auto, codepoints, utf16, lf or graphemes.", "UNIT")
    ] = "auto"
    label_map: Annotated[PathLike | None, Option("JSON names for numbered labels.", "FILE")] = None

    watch: Watcher | None = None

    def __post_init__(self) -> None:
        require_valid(self)
        self._require_compatible()

    @property
    def reading(self) -> Reading:
        return Reading(
            self.format,
            self.encoding,
            self.label_column,
            self.text_column,
            self.offsets,
            self.label_map,
        )

    @property
    def uses_rules(self) -> bool:
        return self.method in ("auto", "ge")

    @property
    def uses_raw_text(self) -> bool:
        return self.method != "supervised" or self.distil

    def is_set(self, name: str) -> bool:
        """Whether an option has another value than its default."""
        value, default = getattr(self, name), declared_options(TrainOptions)[name].default
        return value is not None if default is None else value != default

    def _require_compatible(self) -> None:
        is_set, encoder, observed = self.is_set, self.is_set("encoder"), self.weights == "observed"
        _refuse(
            {
                "found both a template and a preset; give one of them": (
                    is_set("template") and is_set("preset")
                ),
                "--distil needs --encoder and --unlabelled": self.distil and not encoder,
                "--encoder goes with --method auto or supervised": (
                    encoder and self.method not in ("auto", "supervised")
                ),
                "--patience needs --dev": is_set("patience") and not is_set("dev"),
                "--scheduler goes with none of --encoder, --device cuda and --weights observed": (
                    is_set("scheduler") and (encoder or is_set("device") or observed)
                ),
            }
        )

    def require_data(self, labels: bool, rules: bool, raw: bool) -> None:
        """Refuse a run that has nothing to learn from, and name any input that goes unused."""
        method = self.method
        _refuse(
            {
                f"--method {method} needs labelled data": not labels and not self.uses_rules,
                "found no tokens to learn from; give labelled data, or --rules and --unlabelled": (
                    not labels and not (rules and raw)
                ),
                "--method ge needs --rules": method == "ge" and not rules,
                "--margin needs labelled data": bool(self.margin) and not labels,
            }
        )
        if self.rules is not None and not self.uses_rules:
            log.warning(f"--method {method} does not use the rules")
        if self.unlabelled is not None and not self.uses_raw_text:
            log.warning(f"--method {method} does not use the unlabelled text")

    def require_effect(self, rules: bool, constraints: bool, raw: bool) -> None:
        """Refuse any option that would have no effect on the inputs that were found."""
        method, is_set, encoder = self.method, self.is_set, self.is_set("encoder")
        self_trains = method == "self" or (method == "auto" and raw and not (rules or encoder))
        _refuse(
            {
                f"--method {method} needs --unlabelled": method in ("entropy", "self") and not raw,
                "--distil needs --encoder and --unlabelled": self.distil and not raw,
                "--distil needs raw text, and --raw-limit 0 leaves none": (
                    self.distil and self.raw_limit == 0
                ),
                "--raw-limit needs --unlabelled": (
                    is_set("raw_limit") and not (raw or is_set("unlabelled"))
                ),
                "with --encoder, --raw-limit needs --rules or --distil": (
                    is_set("raw_limit") and encoder and raw and not (rules or self.distil)
                ),
                "--penalty needs Mallet's constraints in --rules; in our own rules, write kl or l2 "
                "before the colon": is_set("penalty") and not constraints,
                "--pseudo-labels needs --method self": is_set("pseudo_labels")
                and not (self_trains and self.raw_limit != 0),
                "--weights observed keeps only what labels show, so it goes with none of rules, "
                "raw text and --encoder; leave it out, or pass --method supervised": (
                    self.weights == "observed" and (rules or raw or encoder)
                ),
            }
        )


def _refuse(refusals: Mapping[str, bool]) -> None:
    for message, is_refused in refusals.items():
        if is_refused:
            raise InputError(message)
