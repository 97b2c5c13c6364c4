"""Vectors from a frozen transformer, as dense features."""

import contextlib
import functools
import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import InputError, log
from fewlabel.text.folding import fold
from fewlabel.text.tokens import Column, Tokens, split

_DEPTH = 2 / 3  # The last layers serve the encoder's own task, and cost time.
_BATCH_PIECES = 4096
_LOCK = threading.Lock()  # A tokenizer is not for sharing, and PyTorch has threads of its own.


class Transformer:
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
        where = {"local_files_only": not download, "trust_remote_code": False}
        try:
            config = transformers.AutoConfig.from_pretrained(name, **where)
            config.num_hidden_layers = max(1, round(config.num_hidden_layers * self.depth))
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, add_prefix_space=True, **where
            )
            self._model = transformers.AutoModel.from_pretrained(
                name, config=config, **where
            ).eval()
        except (OSError, ValueError) as error:
            remedy = (
                "give a folder or a name on huggingface.co"
                if download
                else f"run hf download {name}"
            )
            raise InputError(
                f"cannot open the encoder {name} ({str(error).splitlines()[0]}); {remedy}"
            ) from None
        self._torch, self.width = torch, int(config.hidden_size)
        longest = min(
            self._tokenizer.model_max_length,
            getattr(config, "max_position_embeddings", 514) - 2,
            512,
        )
        self._window = longest - 2
        ends = self._tokenizer("")["input_ids"]
        self._opening, self._closing = ends[: len(ends) // 2], ends[len(ends) // 2 :]
        sample = b"".join(
            each.detach().flatten()[:64].float().numpy().tobytes()
            for each in self._model.parameters()
        )
        self.identity = hashlib.sha256(sample).hexdigest()  # Tells one encoder from another.

    def _windows(self, words: Sequence[str]) -> Iterator[tuple[list[int], list[int], list[int]]]:
        """Pieces to encode, the words that take their vectors from them, and where those start."""
        found = self._tokenizer(
            list(words), is_split_into_words=True, add_special_tokens=False, verbose=False
        )
        pieces, starts = found["input_ids"], dict[int, int]()
        for at, word in enumerate(found.word_ids()):
            starts.setdefault(word, at)
        margin = self._window // 4 if len(pieces) > self._window else 0
        step = self._window - 2 * margin
        owned: dict[int, list[int]] = {}
        for word, at in starts.items():
            owned.setdefault(at // step, []).append(word)
        for number, own in owned.items():
            first = max(0, number * step - margin)
            window = [*self._opening, *pieces[first : first + self._window], *self._closing]
            yield window, own, [starts[word] - first + len(self._opening) for word in own]

    def _batches(self, jobs: list[Any]) -> Iterator[tuple[list[Any], Any]]:
        """Jobs of like length, and their pieces padded. Those are a job's second item."""
        jobs.sort(key=lambda job: len(job[1]))
        while jobs:
            size = max(1, _BATCH_PIECES // max(1, len(jobs[-1][1])))
            batch, jobs = jobs[-size:], jobs[:-size]
            pieces = {"input_ids": [job[1] for job in batch]}
            yield batch, self._tokenizer.pad(pieces, padding_side="right", return_tensors="pt")

    def encode(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each sentence, the vector of each word's first piece, in float16."""
        out = [np.zeros((len(words), self.width), np.float16) for words in sentences]
        with _LOCK, self._torch.inference_mode():
            jobs = [
                (s, *each)
                for s, words in enumerate(sentences)
                if words
                for each in self._windows(words)
            ]
            for batch, padded in self._batches(jobs):
                states = self._model(**padded).last_hidden_state.float().numpy()
                for (s, _, own, places), state in zip(batch, states, strict=True):
                    out[s][own] = state[places].clip(-6e4, 6e4)
        return out


class TextTransformer(Transformer):
    """For tokens that are whole texts: the means over their pieces, at two depths."""

    depth = 1.0

    def __init__(self, name: str, download: bool) -> None:
        super().__init__(name, download)
        self.width, self.identity = 2 * self.width, f"{self.identity} texts"

    def encode(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        out = np.zeros((len(sentences), 1, self.width), np.float16)
        with _LOCK, self._torch.inference_mode():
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


@contextlib.contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    """It holds hashes and vectors of the user's text, so only the user may read it."""
    folder = Path(os.environ.get("FEWLABEL_CACHE") or Path.home() / ".cache" / "fewlabel")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "vectors-1.sqlite").touch(mode=0o600)
        with contextlib.closing(sqlite3.connect(folder / "vectors-1.sqlite", timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB)")
            yield store
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"{folder}: cannot use the encoder's cache ({error}); set FEWLABEL_CACHE to another "
            "folder"
        ) from None


def _sentences(tokens: Tokens) -> list[list[str]]:
    words = tokens.columns[0]
    return split(
        Column(words.ids, [fold(word).replace("_", " ") for word in words.values]).cells(),
        tokens.bounds,
    )


def _cached_vectors(transformer: Transformer, sentences: list[list[str]]) -> F32:
    keys = [
        hashlib.sha256(json.dumps([transformer.identity, words]).encode()).digest()
        for words in sentences
    ]
    with _cache() as store:
        found: dict[bytes, Any] = {}
        for key in keys:
            for (data,) in store.execute("SELECT data FROM vectors WHERE key = ?", (key,)):
                found[key] = np.frombuffer(data, np.float16).reshape(-1, transformer.width)
        missing = list(
            {
                key: words for key, words in zip(keys, sentences, strict=True) if key not in found
            }.items()
        )
        for first in range(0, len(missing), 500):
            log.info(f"Encoding sequence {first + 1:,} of {len(missing):,}")
            own_keys, own = zip(*missing[first : first + 500], strict=True)
            found |= zip(own_keys, transformer.encode(own), strict=True)
            with store:
                store.executemany(
                    "INSERT OR IGNORE INTO vectors VALUES (?, ?)",
                    [(k, found[k].tobytes()) for k in own_keys],
                )
    return np.concatenate([found[key] for key in keys], dtype=np.float32)


@dataclass(frozen=True)
class Encoder:
    """A transformer by name, and the map from its vectors to features."""

    name: str
    identity: str
    projection: F32  # [width + 1, dimensions]; the last row is added.

    whole_texts: ClassVar[bool] = False
    dimensions: ClassVar[int] = 128
    scale: ClassVar[float] = 0.15  # Of a whitened dimension, beside sparse features that are 1.

    @classmethod
    def fit(cls, name: str, tokens: Tokens) -> tuple[Self, F32]:
        """Standardise, and keep the principal components. Also gives the tokens' features."""
        name = os.path.abspath(name) if os.path.isdir(name) else name
        transformer = _open(cls.whole_texts, name, True)
        vectors = _cached_vectors(transformer, _sentences(tokens))
        mean, spread = vectors.mean(axis=0), vectors.std(axis=0) + 1e-6
        standard = (vectors - mean) / spread
        variances, axes = np.linalg.eigh((standard.T @ standard / len(vectors)).astype(np.float64))
        variances, axes = variances[::-1][: cls.dimensions], axes[:, ::-1][:, : cls.dimensions]
        # A narrow encoder's vectors are made as long as a wide one's, or the penalty drowns them.
        matrix = (
            axes
            / spread[:, None]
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
        """For tagging: nothing is downloaded, and nothing is cached."""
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
    """Each of its tokens is a whole text, whose sparse features have a length of 1."""

    whole_texts = True
    dimensions = 256
    scale = 0.04


def with_vectors(tokens: Tokens, width: int, vectors: F32) -> Tokens:
    """The first `width` columns, and then the vectors as one more."""
    column = Column(np.arange(len(tokens), dtype=np.int32), vectors)  # type: ignore[arg-type]
    return Tokens(tokens.bounds, [*tokens.columns[:width], column], tokens.place)
