"""Extraction from raw text, and filling forms."""

import gzip
import json
import tarfile
import timeit
import unicodedata

from harness import HERE, PEERS, heading, ours, ratio, row, run

import fewlabel
from fewlabel.formats.reading import Reading
from fewlabel.formats.tokens.column_documents import read_columns

PEER = (PEERS / "python", HERE / "peers" / "crfsuite_extract.py")


def raw_texts(data):
    folder = data.folder / "vi-legal-text"
    for path in sorted(folder.glob("*.jsonl.gz")):
        yield from (
            json.loads(line)["text"] for line in gzip.decompress(path.read_bytes()).splitlines()
        )
    with tarfile.open(folder / "statutes.tar.gz") as archive:
        yield from (archive.extractfile(each).read().decode() for each in archive if each.isfile())


def extraction(data, _patience):
    heading(
        "Extraction from vi-legal-text",
        "Tokens",
        "fewlabel",
        "Tokens a second",
        "Memory",
        "CRFsuite",
        "Lead",
    )
    labelled = data.folder / "vi-legal-ner"
    path = data.scratch / "model"
    theirs = data.scratch / "peer"
    model = fewlabel.train(labelled / "train.jsonl.gz")
    model.save(path)
    run(*PEER, "train", data.file("vi-legal-ner"), theirs)
    texts, file = list(raw_texts(data)), data.scratch / "texts.jsonl"
    tokens = sum(len(model.parameters.tokeniser.segment([text])) for text in texts)
    lines = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    for copies in (1, 10):
        with open(file, "w") as out:
            out.writelines([lines] * copies)
        mine = ours("extract", path, file, discard=True, repeats=3 if copies == 1 else 1)
        peer = run(*PEER, "extract", file, theirs, discard=True) if copies == 1 else None
        rate = copies * tokens / mine.seconds
        versus = (peer, ratio(peer, mine)) if peer else ("", "")
        row(f"{copies * tokens:,}", mine, f"{rate:,.0f}", f"{mine.megabytes:.0f} MB", *versus)

    heading("Trained and scored on vi-legal-ner's raw text", "Measure", "Result")
    test = [document.text for document in fewlabel.read(labelled / "test.jsonl.gz")]
    row(
        "F1 by exact offsets",
        f"{100 * fewlabel.evaluate(model, labelled / 'test.jsonl.gz').f1:.2f}",
    )
    from_columns = fewlabel.evaluate(
        fewlabel.train(data.file("vi-legal-ner")), labelled / "test.jsonl.gz"
    )
    row("The same, trained on the columns", f"{100 * from_columns.f1:.2f}")

    def entities(text):
        return [
            (span.label, " ".join(unicodedata.normalize("NFC", span.text).split()))
            for span in model.extract(text)
        ]

    samples = [*test, *texts[:1288]]
    other = (
        unicodedata.normalize("NFD", text).replace("\r\n", "\n").replace("\n", "\r\n")
        for text in samples
    )
    changed = sum(entities(a) != entities(b) for a, b in zip(samples, other, strict=True))
    row(f"Of {len(samples):,} texts, those whose entities change as NFD with CRLF", changed)
    seconds = min(timeit.repeat(lambda: list(map(model.extract, test)), number=1, repeat=3))
    row("`model.extract`, a test sentence a call", f"{1000 * seconds / len(test):.2f} ms")


def _errors(document, spans):
    """The gold spans that were missed."""
    return [span for span in document.spans if span[:3] not in {each[:3] for each in spans}]


def forms(data, _patience):
    heading("Filling forms, on cora", "Measure", "Result")
    model = fewlabel.train(data.file("cora"))
    test = list(read_columns(data.file("cora", "test"), Reading()))
    for name, once in (("F1 from raw text", ()), ("With `--once all`", "all")):
        found = [model.extract(document.text, once=once) for document in test]
        right = sum(
            len(each.spans) - len(_errors(each, spans))
            for each, spans in zip(test, found, strict=True)
        )
        row(name, f"{200 * right / sum(map(len, [*found, *(each.spans for each in test)])):.2f}")
    corrected = further = left = 0
    for document in test:
        if missed := _errors(document, model.extract(document.text)):
            after = _errors(document, model.extract(document.text, fixed=missed[:1]))
            corrected, further, left = corrected + 1, further + len(missed) - 1, left + len(after)
    row("References with a wrong field, of which the first is then fixed", corrected)
    row("Their other wrong fields, before and after", f"{further} and {left}")
    row("Further fields repaired by one correction", f"{(further - left) / corrected:.2f}")
