"""The options of `train`: each one's name, default, range and help, and which ones go together.

The keywords of `fewlabel.train` and the options of `fewlabel train` come from `TrainOptions`, and
other commands take the options that they share from it too. A test checks the table in
docs/tagging.md against it. This module imports nothing slow, so that `--help` is quick.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from fewlabel.formats.reading import Reading, ReadingOptions
from fewlabel.runtime.errors import InputError, log
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.options import Option, declared_options
lazy from fewlabel.crf.model import Model
lazy from fewlabel.optimize.control import Progress

type ModelOrPath = Model | PathLike
type Watcher = Callable[[Progress], bool | None]

RAW_LIMIT = 1_000_000
SELF_TRAINING_LIMIT = 100_000
CONTEXT = 6  # Tokens shown on each side of a question.


@dataclass(frozen=True)
class TrainOptions(ReadingOptions):
    """The data and options of one training run. They are checked when the object is made."""

    data: PathLike | Iterable[Any] | None = None
    labels: Iterable[Sequence[str]] | None = None
    _: KW_ONLY

    rules: Annotated[
        PathLike | Iterable[PathLike] | None,
        Option(
            "A rules file, or the name of a bundled rule pack such as vi-legal.",
            "FILE|NAME",
            repeated=True,
        ),
    ] = None
    unlabelled: Annotated[
        PathLike | Iterable[Any] | None,
        Option(
            "A file or folder of raw text, with no labels, to learn from.", "PATH", repeated=True
        ),
    ] = None
    method: Annotated[
        str,
        Option(
            "How to learn from rules and raw text: supervised ignores them, ge is generalised "
            "expectation, entropy is entropy regularisation, and self is self-training.",
            "NAME",
            ("auto", "supervised", "ge", "entropy", "self"),
        ),
    ] = "auto"
    encoder: Annotated[
        PathLike | None,
        Option("Use the vectors of a pretrained transformer as extra features.", "NAME|DIR"),
    ] = None
    distil: Annotated[
        bool,
        Option(
            "With --encoder, use the trained model to label the raw text, and save a model "
            "trained on those labels, which runs without PyTorch."
        ),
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
            "The loss for constraints that --rules gives in Mallet's format.",
            "NAME",
            ("auto", "kl", "l2"),
        ),
    ] = "auto"
    pseudo_labels: Annotated[
        str,
        Option(
            "Whether self-training learns the model's confident labels or its probabilities.",
            "KIND",
            ("confident", "soft"),
        ),
    ] = "confident"

    template: Annotated[
        PathLike | None,
        Option("A feature template in CRF++'s syntax, to use instead of a preset.", "FILE"),
    ] = None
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
            "How closely to fit the data. The L2 penalty is the sum of squared weights divided by "
            "2C, so inf turns it off.",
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
        int,
        Option("Drop features that occur fewer than N times.", "N", flags=("-f", "--min-count")),
    ] = 1
    weights: Annotated[
        str,
        Option(
            "Give each feature a weight for every label (dense), or only for the labels that it "
            "occurs with (observed), which takes less memory.",
            "KIND",
            ("auto", "dense", "observed"),
        ),
    ] = "auto"
    scheme: Annotated[
        str,
        Option(
            "How labels mark spans. One of auto, iob1, iob2, bioes, bilou, bmes, plain.", "NAME"
        ),
    ] = "auto"
    partial: Annotated[
        bool,
        Option(
            "Read ? as an unknown label and A|B as either label, even when the scheme is plain. "
            "Other schemes always do."
        ),
    ] = False
    split: Annotated[
        str | None,
        Option(
            "The unit that raw text is cut into for tagging. One of sentences, lines, "
            "paragraphs, documents.",
            "UNIT",
        ),
    ] = None

    init: Annotated[
        ModelOrPath | None,
        Option("Start from this model's weights, and by default use its template and C.", "MODEL"),
    ] = None
    dev: Annotated[
        PathLike | Iterable[Any] | None,
        Option(
            "Score each pass on this labelled file, keep the best, and stop when the score "
            "stops rising.",
            "FILE",
        ),
    ] = None
    patience: Annotated[
        int, Option("With --dev, stop after this many passes with no better score.", "N")
    ] = 5
    tolerance: Annotated[
        float, Option("Stop when the objective is within this fraction of its optimum.", "X")
    ] = 5e-4
    max_passes: Annotated[int, Option("Stop after this many passes over the data.", "N")] = 2000
    optimiser: Annotated[
        str,
        Option(
            "The optimiser: auto uses dual ascent where it applies, and L-BFGS elsewhere.",
            "NAME",
            ("auto", "lbfgs"),
        ),
    ] = "auto"
    device: Annotated[
        str, Option("The device to compute on; cuda is an NVIDIA GPU.", "NAME", ("cpu", "cuda"))
    ] = "cpu"
    scheduler: Annotated[
        str | None,
        Option(
            "Run on the Dask cluster whose scheduler has this address; local:N starts N workers "
            "on this computer.",
            "ADDRESS",
        ),
    ] = None
    threads: Annotated[
        int | None,
        Option(
            "The number of threads; 0 means the default.", "N", default_help="one for each core"
        ),
    ] = None
    seed: Annotated[int, Option("The seed for all random choices.", "N")] = 0

    watch: Watcher | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_compatible()

    @property
    def reading(self) -> Reading:
        return Reading(**{name: getattr(self, name) for name in declared_options(ReadingOptions)})

    @property
    def uses_rules(self) -> bool:
        return self.method in ("auto", "ge")

    @property
    def uses_raw_text(self) -> bool:
        return self.method != "supervised" or self.distil

    def is_set(self, name: str) -> bool:
        """Return whether an option differs from its default."""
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
    """Raise an InputError with the first message whose condition is true."""
    for message, is_refused in refusals.items():
        if is_refused:
            raise InputError(message)
