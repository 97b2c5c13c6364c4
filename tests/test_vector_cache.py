import numpy as np
import pytest

from fewlabel import InputError
from fewlabel.features.vector_cache import cached_vectors


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def encoded_anew(sentences, identity="a"):
    """Check the vectors that come back, and return the sentences that the cache did not have."""
    asked = []

    def encode(batch):
        asked.extend(batch)
        return [np.array(words, np.float16).reshape(-1, 1) for words in batch]

    vectors = cached_vectors(identity, encode, sentences)
    assert vectors[:, 0].tolist() == [float(word) for words in sentences for word in words]
    return asked


def test_only_new_sentences_are_encoded(folder):
    many = [[str(k)] * (k % 3 + 1) for k in range(600)]
    assert encoded_anew([[], *many, *many]) == [[], *many]
    assert encoded_anew([many[599], ["7", "8"], [], many[3]]) == [["7", "8"]]
    assert encoded_anew(many[:2], identity="b") == many[:2]


def test_a_damaged_file_is_written_again(folder):
    sentences = [["1", "2"], ["3"]]
    encoded_anew(sentences)
    (path,) = folder.iterdir()
    whole, vectors = path.read_bytes(), np.array([1, 2, 3], np.float16).tobytes()
    for damaged in (b"", whole[:-30], whole.replace(vectors, vectors[::-1])):
        path.write_bytes(damaged)
        assert encoded_anew(sentences) == sentences
        assert encoded_anew(sentences) == []


def test_an_unusable_folder_is_named(folder):
    folder.write_text("a file")
    with pytest.raises(InputError, match="set FEWLABEL_CACHE"):
        encoded_anew([["1"]])
