"""`Model`, the trained tagger that Python programs use to tag tokens and to extract entities."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewlabel.crf import model_file
from fewlabel.crf.constraints import Choice, masks_of_sets, read_choices
from fewlabel.crf.decoding import Decoding, require_path_count
from fewlabel.crf.devices import open_device
from fewlabel.crf.extraction import Extractor
from fewlabel.crf.loading import read_parameters
from fewlabel.crf.parameters import Parameters
from fewlabel.formats.arguments import as_list, as_text, is_missing, require_list, require_sequences
from fewlabel.formats.documents.highlights import Entities
from fewlabel.formats.model_paths import require_model_path
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import name_of, read_array
from fewlabel.formats.tokens.objects import read_tokens
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import F32, I64, U8, cut_evenly
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.files import PathLike, write_atomically
from fewlabel.runtime.threads import run_shards, thread_count
from fewlabel.text.documents import Document, Repairs, Span
from fewlabel.text.spans import Spans, find_spans
from fewlabel.text.strings import as_array
from fewlabel.text.tokens import (
    Column,
    Row,
    flatten,
    place_in_lists,
    require_same_bounds,
    split,
)
lazy from fewlabel.formats.files import read_documents

type Sequences = Iterable[Sequence[Row]]
type Choices = Iterable[Sequence[Choice]] | None

_CHUNK_TOKENS = 1 << 15


class Labelling(NamedTuple):
    labels: list[str]
    log_probability: float

    @property
    def probability(self) -> float:
        return math.exp(self.log_probability)


class TokenSpan(NamedTuple):
    """The span `tokens[start:end]`, with the probability of exactly these bounds and label."""

    start: int
    end: int
    label: str
    score: float


class Model:
    """A trained linear-chain CRF. A model is immutable, so threads may share it.

    Methods take a list of sequences. A token is a string, or a tuple of cells if the model reads
    several columns, or a feature dict if it was trained on those.

    `fixed` and `excluded` have the same shape as the sequences. For each token they give None, a
    label or a collection of labels, which the token must or must not have. Results are then
    conditional on those constraints.
    """

    def __init__(self, parameters: Parameters, report: Mapping[str, Any] | None = None) -> None:
        self.parameters = parameters
        self.report = dict(report or {})  # How training went.

    @property
    def labels(self) -> list[str]:
        return list(self.parameters.labels)

    @property
    def scheme(self) -> str:
        return self.parameters.scheme.name

    @property
    def types(self) -> list[str]:
        """The entity types that the model finds, such as PER and LOC."""
        return list(self.parameters.span_windows.tags.type_names)

    def __repr__(self) -> str:
        features = len(self.parameters.nodes) + len(self.parameters.edges)
        return f"<fewlabel.Model: {len(self.labels)} labels ({self.scheme}), {features:,} features>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (model_file.to_bytes(self.parameters, self.report),)

    def save(self, path: PathLike) -> None:
        require_model_path(path)
        with write_atomically(path) as file:
            file.write(model_file.to_bytes(self.parameters, self.report))

    def tag(
        self, sequences: Sequences, fixed: Choices = None, excluded: Choices = None
    ) -> list[list[str]]:
        """Return the most probable labels of each sequence."""

        def best(decoding: Decoding, _first: int) -> list[list[str]]:
            return self._names(decoding.best_paths().labels[0], decoding.bounds)

        return self._decode(best, sequences, fixed, excluded)

    def nbest(
        self, sequences: Sequences, n: int, fixed: Choices = None, excluded: Choices = None
    ) -> list[list[Labelling]]:
        """Return the `n` most probable labellings of each sequence, or all if it has fewer."""
        require_path_count(n)

        def best(decoding: Decoding, _first: int) -> list[list[Labelling]]:
            paths = decoding.best_paths(n)
            ranks = [self._names(labels, decoding.bounds) for labels in paths.labels]
            return [
                [Labelling(ranks[k][s], log) for k, log in enumerate(logs) if log > -math.inf]
                for s, logs in enumerate(decoding.log_probabilities(paths.scores).T.tolist())
            ]

        return self._decode(best, sequences, fixed, excluded)

    def marginals(
        self, sequences: Sequences, fixed: Choices = None, excluded: Choices = None
    ) -> list[F32]:
        """Return each sequence's [tokens, labels] array of probabilities, ordered as `labels`."""

        def marginals(decoding: Decoding, _first: int) -> list[F32]:
            table = decoding.marginals()[:, : len(self.parameters.labels)].copy()
            return [table[first:last] for first, last in itertools.pairwise(decoding.bounds)]

        return self._decode(marginals, sequences, fixed, excluded)

    def log_probability(
        self, sequences: Sequences, labels: Iterable[Sequence[Choice]]
    ) -> list[float]:
        """Return the log probability of each sequence's labels. Labels may be partial."""
        rows, bounds = flatten(require_sequences(sequences), "tokens")
        masks = self._masks(bounds, labels, None)

        def measure(decoding: Decoding, first: int) -> list[float]:
            chunk_masks = masks.part(first, first + int(decoding.bounds[-1]))
            return list(decoding.log_probability_of(chunk_masks).tolist())

        return self._decode_rows(measure, rows, bounds, None)

    def probability(self, sequences: Sequences, labels: Iterable[Sequence[Choice]]) -> list[float]:
        return [math.exp(log) for log in self.log_probability(sequences, labels)]

    def spans(
        self, sequences: Sequences, fixed: Choices = None, excluded: Choices = None
    ) -> list[list[TokenSpan]]:
        """Return the spans in the most probable labels of each sequence."""
        windows = self.parameters.span_windows

        def best(decoding: Decoding, _first: int) -> list[list[TokenSpan]]:
            bounds = decoding.bounds
            spans = find_spans(windows.tags, decoding.best_paths().labels[0], bounds)
            cuts = np.searchsorted(spans.starts, bounds)
            origins = np.repeat(bounds[:-1], np.diff(cuts))
            fields = zip(
                (spans.starts - origins).tolist(),
                (spans.ends - origins).tolist(),
                [windows.tags.type_names[kind] for kind in spans.types.tolist()],
                decoding.span_probabilities(spans, windows).tolist(),
                strict=True,
            )
            return split(list(map(TokenSpan._make, fields)), cuts)

        return self._decode(best, sequences, fixed, excluded)

    def span_probability(self, tokens: Sequence[Row], start: int, end: int, label: str) -> float:
        """Return the probability that exactly `tokens[start:end]` is a span of type `label`."""
        windows = self.parameters.span_windows
        require_choice("the span's type", label, windows.tags.type_names)
        if not 0 <= start < end <= len(tokens):
            raise InputError(
                f"the span is {start} to {end}; keep it within the {len(tokens)} tokens"
            )
        kind = np.array([windows.tags.type_names.index(label)], np.int32)
        span = Spans(np.array([start]), np.array([end]), kind)
        probabilities = self._decode(
            lambda decoding, _first: decoding.span_probabilities(span, windows).tolist(), [tokens]
        )
        return float(probabilities[0])

    def extract(
        self,
        text: str,
        *,
        once: Collection[str] = (),
        fixed: Iterable[Sequence[Any]] = (),
        rejected: Iterable[Sequence[Any]] = (),
        split: str | None = None,
    ) -> Entities:
        """Return the entities in raw text. A missing value, such as None or NaN, has none.

        The types in `once`, or "all", get at most one span each. `fixed` spans are kept and
        `rejected` ones avoided, and the rest is decoded around them; each is a span, or a start, an
        end and a label.
        """
        if is_missing(text):
            text = ""
        if not isinstance(text, str):
            raise InputError(f"found a {type(text).__name__}; give one string, or use extract_all")
        document = Document(text, 0, given_spans(fixed, text), rejected=given_spans(rejected, text))
        extractor = Extractor.of(
            self.parameters, once, split, bool(document.spans or document.rejected)
        )
        return Entities(extractor.find([document])[1][0], text, self.types)

    def extract_all(
        self,
        texts: Iterable[str],
        *,
        once: Collection[str] = (),
        split: str | None = None,
        threads: int | None = None,
    ) -> list[Entities]:
        """Return the entities in each of many texts, as `extract` does, using all cores."""
        if isinstance(texts, str):
            raise InputError("found one string; give a list of them, or use extract")
        require_list(texts)
        documents = (Document(as_text(text, number), number) for number, text in enumerate(texts))
        results = Extractor.of(self.parameters, once, split).stream(
            documents, thread_count(threads)
        )
        return [Entities(each.spans or (), each.text, self.types) for each in results]

    def extract_files(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        once: Collection[str] = (),
        fixed: bool = False,
        split: str | None = None,
        threads: int | None = None,
        on_error: Callable[[InputError], None] | None = None,
        exclude: PathLike | None = None,
        **reading: Any,
    ) -> Iterator[Document]:
        """Yield the documents in files and folders as they are read, each with its entities.

        A file that cannot be read raises an InputError, unless `on_error` is given: it is then
        called with the error, and the other files are read. The file `exclude` is skipped.
        """
        extractor = Extractor.of(self.parameters, once, split, fixed)
        listed = as_list(paths, "paths")
        documents = read_documents(listed, Reading(**reading), Repairs(), fixed, on_error, exclude)
        return extractor.stream(documents, thread_count(threads))

    def _names(self, labels: Any, bounds: I64) -> list[list[str]]:
        return split(list(map(self.parameters.labels.__getitem__, labels.tolist())), bounds)

    def _masks(self, bounds: I64, fixed: Choices, excluded: Choices) -> Masks:
        numbers, place = self.parameters.label_numbers, functools.partial(place_in_lists, bounds)

        def read(choices: Choices, absent: Choice) -> list[frozenset[int]]:
            cells: list[Choice] = [None] * int(bounds[-1])
            if choices is not None:
                cells, choice_bounds = flatten(require_sequences(choices, "labels"), "labels")
                require_same_bounds(bounds, choice_bounds, "labels")
            column = Column.of([absent if cell is None else cell for cell in cells])
            return Column(column.ids, read_choices(column, numbers, place)).cells()

        pairs = Column.of(list(zip(read(fixed, None), read(excluded, ()), strict=True)))
        sets = [wanted - unwanted for wanted, unwanted in pairs.values]
        return masks_of_sets(pairs, sets, len(numbers))

    def _decode[Result](
        self,
        job: Callable[[Decoding, int], list[Result]],
        sequences: Sequences,
        fixed: Choices = None,
        excluded: Choices = None,
    ) -> list[Result]:
        rows, bounds = flatten(require_sequences(sequences), "tokens")
        masks = None if fixed is None and excluded is None else self._masks(bounds, fixed, excluded)
        return self._decode_rows(job, rows, bounds, masks)

    def _decode_rows[Result](
        self,
        job: Callable[[Decoding, int], list[Result]],
        rows: list[Row],
        bounds: I64,
        masks: Masks | None,
    ) -> list[Result]:
        """Run `job` on each chunk, with the number of its first token, and join the results."""
        model, cuts = self.parameters, cut_evenly(bounds, len(rows) // _CHUNK_TOKENS).tolist()
        width = 0 if model.attributes else model.width

        def run(chunk: int) -> list[Result]:
            chunk_bounds = bounds[cuts[chunk] : cuts[chunk + 1] + 1]
            first, last = int(chunk_bounds[0]), int(chunk_bounds[-1])
            tokens = read_tokens(rows[first:last], chunk_bounds - first, width, cuts[chunk])
            chunk_masks = masks and masks.part(first, last)
            return job(Decoding(model, model.batch(tokens), tokens.place, chunk_masks), first)

        if len(cuts) == 2:
            return run(0)
        return list(itertools.chain(*run_shards(run, len(cuts) - 1, thread_count(None))))


def require_tagger(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(
            f"the model is a {type(model).__name__}; give a tagger from fewlabel.train or "
            "fewlabel.load"
        )


def given_spans(spans: Iterable[Sequence[Any]], text: str) -> list[Span]:
    """Return a caller's (start, end, label) triples as spans, checked to lie within `text`."""
    given = [Span(*span[:3]) for span in spans]
    for span in given:
        if not 0 <= span.start < span.end <= len(text):
            raise InputError(
                f"the span is {span.start} to {span.end}; keep it within the {len(text)} characters"
            )
    return given


def load_tagger(path: PathLike, device: str = "cpu", encoding: str | None = None) -> Model:
    """Open a model file as `fewlabel.load` does, but refuse a classifier."""
    return model_of(read_array(path), name_of(path), device, encoding)


def model_of(data: U8, name: str, device: str = "cpu", encoding: str | None = None) -> Model:
    """Return the tagger in a model file's bytes. `name` is the file's, for messages."""
    hardware = open_device(device)
    parameters, report = read_parameters(data, name, encoding)
    return Model(replace(parameters, device=hardware), report)


def _unpickle(data: bytes) -> Model:
    return model_of(as_array(data), "the pickled model")
