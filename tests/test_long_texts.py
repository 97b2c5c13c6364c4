"""Time and memory follow a text's content, whatever its shape."""

import pytest

from fewlabel.crf import extraction
from fewlabel.crf.parameters import Parameters
from fewlabel.text.tokeniser import Tokeniser


def test_an_endless_run_of_marks_is_few_tokens():
    text = "An" + ".-" * 50_000 + "Chi ..."
    segments = Tokeniser().segment([text])
    assert len(segments) == 1 + 1001 + 1 + 3
    assert text[segments.starts[-4] : segments.ends[-4]] == "Chi"


def test_features_see_the_ends_of_an_endless_token():
    segments = Tokeniser().segment(["A" + "b" * 100_000 + "c"])
    assert segments.column().values == ["A" + "b" * 1998 + "c"]
    assert segments.ends.tolist() == [100_002]


def test_an_endless_sentence_is_decoded_in_parts_to_the_same_spans(model, sentences, monkeypatch):
    text = " ".join(word for rows in sentences for word, _ in rows if word.isalpha())
    whole, sizes, batch = model.extract(text), [], Parameters.batch
    monkeypatch.setattr(extraction, "_CHUNK_TOKENS", 37)
    monkeypatch.setattr(extraction, "_CONTEXT_TOKENS", 20)
    monkeypatch.setattr(
        Parameters, "batch", lambda self, tokens: sizes.append(len(tokens)) or batch(self, tokens)
    )
    parts = model.extract(text)
    assert len(whole) > 50 and max(sizes) < 100
    assert [span[:4] for span in parts] == [span[:4] for span in whole]
    assert [span.score for span in parts] == pytest.approx([span.score for span in whole], abs=1e-3)
