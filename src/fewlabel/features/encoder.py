"""Makes dense features from the vectors of a frozen, pretrained transformer."""

import contextlib
import functools
import hashlib
import os
import textwrap
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fewlabel.features.vector_cache import cached_vectors
from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import InputError
from fewlabel.text.folding import fold
from fewlabel.text.tokens import Column, Tokens, split

_DEPTH = 2 / 3  # The share of layers used. The last ones are specific to pretraining.
_BATCH_PIECES = 4096
_LOCK = threading.Lock()  # Tokenizers are not thread-safe, and PyTorch runs its own threads.


@contextlib.contextmanager
def _as_input_error(failure: str, remedy: str) -> Iterator[None]:
    """Turn any error into one line. Each architecture and tokenizer raises types of its own."""
    try:
        yield
    except Exception as error:
        cause = textwrap.shorten(str(error), 200, placeholder="…") or type(error).__name__
        if isinstance(error, ImportError):
            remedy = "install the library that it needs"
        raise InputError(f"{failure} ({cause}); {remedy}") from None


class Transformer:
    """A Hugging Face model and its tokenizer, which give a vector for each word."""

    depth = _DEPTH

    def __init__(self, name: str, download: bool) -> None:
        try:
            import torch
            import transformers
        except ImportError as error:
            raise InputError(
                f"an encoder needs the extra encoder ({error}); in fewlabel's folder, run "
                'pip install ".[encoder]"'
            ) from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._torch, self._name = torch, name
        where = {"local_files_only": not download, "trust_remote_code": False}
        remedy = (
            "give a folder or a name on huggingface.co" if download else f"run hf download {name}"
        )
        with _as_input_error(f"cannot open the encoder {name}", remedy):
            config = transformers.AutoConfig.from_pretrained(name, **where)
        with self._reporting_failures():
            config.num_hidden_layers = max(1, round(config.num_hidden_layers * self.depth))
            self.width = int(config.hidden_size)
        with _as_input_error(f"cannot open the encoder {name}", remedy):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, add_prefix_space=True, **where
            )
            # Without its files, a tokenizer opens all the same, and finds every word unknown.
            if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
                raise FileNotFoundError("its tokenizer's files are missing")
            # GPT-2 has no padding token. Any will do, since padding is masked.
            self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
            self._model = transformers.AutoModel.from_pretrained(
                name, config=config, **where
            ).eval()
        with self._reporting_failures():
            positions = getattr(config, "max_position_embeddings", 514)
            self._window = min(self._tokenizer.model_max_length, positions - 2, 512) - 2
            ends = self._tokenizer("")["input_ids"]
        self._opening, self._closing = ends[: len(ends) // 2], ends[len(ends) // 2 :]
        sample = b"".join(
            each.detach().flatten()[:64].float().numpy().tobytes()
            for each in self._model.parameters()
        )
        self.identity = hashlib.sha256(sample).hexdigest()  # Tells one encoder from another.

    def _reporting_failures(self) -> contextlib.AbstractContextManager[None]:
        return _as_input_error(
            f"cannot encode text with {self._name}",
            "use a text encoder such as BERT or RoBERTa, with its own tokenizer",
        )

    def _windows(self, words: Sequence[str]) -> Iterator[tuple[list[int], list[int], list[int]]]:
        """Cut a sentence into overlapping windows of subword pieces that fit the model.

        Yield each window's pieces, the words that take their vectors from it, and the position of
        each of those words' first piece.
        """
        # Each word is a text of its own, since a slow tokenizer cannot map pieces back to words.
        encoded = self._tokenizer(
            [[word] for word in words],
            is_split_into_words=True,
            add_special_tokens=False,
            verbose=False,
        )
        pieces, starts = list[int](), dict[int, int]()
        for word, word_pieces in enumerate(encoded["input_ids"]):
            if word_pieces:
                starts[word] = len(pieces)
                pieces += word_pieces
        margin = self._window // 4 if len(pieces) > self._window else 0
        step = self._window - 2 * margin
        words_by_window: dict[int, list[int]] = {}
        for word, at in starts.items():
            words_by_window.setdefault(at // step, []).append(word)
        for number, window_words in words_by_window.items():
            first = max(0, number * step - margin)
            window = [*self._opening, *pieces[first : first + self._window], *self._closing]
            yield (
                window,
                window_words,
                [starts[word] - first + len(self._opening) for word in window_words],
            )

    def _batches(self, jobs: list[Any]) -> Iterator[tuple[list[Any], Any]]:
        """Yield batches of jobs of similar length, with their pieces (`job[1]`) padded."""
        jobs.sort(key=lambda job: len(job[1]))
        while jobs:
            size = max(1, _BATCH_PIECES // max(1, len(jobs[-1][1])))
            batch, jobs = jobs[-size:], jobs[:-size]
            pieces = {"input_ids": [job[1] for job in batch]}
            yield batch, self._tokenizer.pad(pieces, padding_side="right", return_tensors="pt")

    def encode(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """Return for each sentence the vector of each word's first piece, in float16."""
        out = [np.zeros((len(words), self.width), np.float16) for words in sentences]
        with _LOCK, self._reporting_failures(), self._torch.inference_mode():
            jobs = [
                (s, *each)
                for s, words in enumerate(sentences)
                if words
                for each in self._windows(words)
            ]
            for batch, padded in self._batches(jobs):
                states = self._model(**padded).last_hidden_state.float().numpy()
                for (s, _, window_words, places), state in zip(batch, states, strict=True):
                    out[s][window_words] = state[places].clip(-6e4, 6e4)
        return out


class TextTransformer(Transformer):
    """A transformer that gives one vector for a whole text: its mean piece at two depths."""

    depth = 1.0

    def __init__(self, name: str, download: bool) -> None:
        super().__init__(name, download)
        self.width, self.identity = 2 * self.width, f"{self.identity} texts"

    def encode(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        out = np.zeros((len(sentences), 1, self.width), np.float16)
        with _LOCK, self._reporting_failures(), self._torch.inference_mode():
            texts = [text[: 16 * self._window] for (text,) in sentences]
            pieces = (
                self._tokenizer(texts, truncation=True, max_length=self._window)["input_ids"]
                if texts
                else []
            )
            for batch, padded in self._batches(list(enumerate(pieces))):
                layers = self._model(**padded, output_hidden_states=True).hidden_states
                states = self._torch.cat((layers[round(_DEPTH * (len(layers) - 1))], layers[-1]), 2)
                real = padded["attention_mask"][:, :, None]
                means = (states.float() * real).sum(1) / real.sum(1).clamp(min=1)
                out[[job[0] for job in batch], 0] = means.numpy().clip(-6e4, 6e4)
        return list(out)


@functools.lru_cache(maxsize=2)
def _open(whole_texts: bool, name: str, download: bool) -> Transformer:
    return (TextTransformer if whole_texts else Transformer)(name, download)


def _sentences(tokens: Tokens) -> list[list[str]]:
    words = tokens.columns[0]
    return split(
        Column(words.ids, [fold(word).replace("_", " ") for word in words.values]).cells(),
        tokens.bounds,
    )


@dataclass(frozen=True)
class Encoder:
    """A transformer's name, and the projection that turns its vectors into features."""

    name: str
    identity: str
    projection: F32  # [width + 1, dimensions]; the last row is added.

    whole_texts: ClassVar[bool] = False
    dimensions: ClassVar[int] = 128
    scale: ClassVar[float] = 0.15  # A dimension's typical size, beside sparse features of 1.

    @classmethod
    def fit(cls, name: str, tokens: Tokens) -> tuple[Self, F32]:
        """Fit a PCA to the standardised vectors, and return the encoder and the features."""
        name = os.path.abspath(name) if os.path.isdir(name) else name
        transformer = _open(cls.whole_texts, name, True)
        vectors = cached_vectors(transformer.identity, transformer.encode, _sentences(tokens))
        mean, deviation = vectors.mean(axis=0), vectors.std(axis=0) + 1e-6
        standard = (vectors - mean) / deviation
        variances, axes = np.linalg.eigh((standard.T @ standard / len(vectors)).astype(np.float64))
        variances, axes = variances[::-1][: cls.dimensions], axes[:, ::-1][:, : cls.dimensions]
        # Scale a narrow encoder's vectors up to a wide one's length, or the penalty outweighs them.
        matrix = (
            axes
            / deviation[:, None]
            * cls.scale
            / np.sqrt(max(variances.sum() / cls.dimensions, 1e-6))
        )
        encoder = cls(
            name, transformer.identity, np.vstack((matrix, -mean @ matrix)).astype(np.float32)
        )
        return encoder, encoder._project(vectors)

    def template_line(self, column: int) -> str:
        return f"Uencoder:%x[0,{column}|vector:{self.projection.shape[1]}]"

    def _project(self, vectors: F32) -> F32:
        return vectors @ self.projection[:-1] + self.projection[-1]

    def features(self, tokens: Tokens) -> F32:
        """Return the features of tokens to be tagged, without downloading or caching anything."""
        transformer = _open(self.whole_texts, self.name, False)
        if (transformer.identity, transformer.width + 1) != (self.identity, len(self.projection)):
            raise InputError(
                f"the encoder {self.name} is not the one that this model was trained with; restore "
                "it"
            )
        empty = np.empty((0, transformer.width), np.float32)
        return self._project(
            np.concatenate([empty, *transformer.encode(_sentences(tokens))], dtype=np.float32)
        )


class TextEncoder(Encoder):
    """An encoder for classifying, where each token is a whole text."""

    whole_texts = True
    dimensions = 256
    scale = 0.04


def with_vectors(tokens: Tokens, width: int, vectors: F32) -> Tokens:
    """Return the tokens with their first `width` columns, and the vectors as one more column."""
    column = Column(np.arange(len(tokens), dtype=np.int32), vectors)  # type: ignore[arg-type]
    return Tokens(tokens.bounds, [*tokens.columns[:width], column], tokens.place)
