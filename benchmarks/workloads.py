"""One job at three sizes, in every kind of file. Its text is WNUT-17, which tuned no model."""

import json
import random
import string

import docx
import openpyxl

import fewlabel

SIZES = {"Tiny": 20, "Usual": 6000, "Ten times": 60_000}  # In sentences.
RULES = "person: by [<Capital>+]\nlocation: (in, to, from) [<Capital>+]\nproduct 70%: phone\n"
CLASS_RULES = "person: he, she\nlocation: in\nproduct: buy, phone\n"
_SENTENCES_A_DOCUMENT = 100


def _documents(source, count):
    """Each further copy swaps the letters anew, so that the vocabulary grows with the text."""
    originals, letters = list(fewlabel.read(source)), string.ascii_lowercase
    for k in range(count):
        if k % len(originals) == 0:
            swapped = "".join(random.Random(k).sample(letters, 26)) if k else letters
            table = str.maketrans(letters + letters.upper(), swapped + swapped.upper())
        own = originals[k % len(originals)]
        spans = [{"start": s.start, "end": s.end, "label": s.label} for s in own.spans]
        yield {"text": own.text.translate(table), "spans": spans}


def _write_lines(path, records):
    path.write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records))


class Workload:
    """`folder` holds the files. A text's class is the type of its first entity."""

    def __init__(self, data, size):
        self.folder = folder = data.scratch / f"workload-{SIZES[size]}"
        source = data.scratch / "wnut.jsonl"
        fewlabel.convert(data.folder / "samples" / "emerging.dev.conll", source)
        records = list(_documents(source, SIZES[size]))
        self.texts = [each["text"] for each in records]
        self.classes = [each["spans"][0]["label"] if each["spans"] else "none" for each in records]
        if not folder.exists():
            folder.mkdir()
            self._write(records)
        blocks = (folder / "gold.tsv").read_text().strip().split("\n\n")
        self.sentences = [[line.split("\t") for line in each.split("\n")] for each in blocks]
        self.words = [[row[0] for row in rows] for rows in self.sentences]

    def _write(self, records):
        folder = self.folder
        _write_lines(folder / "gold.jsonl", records)
        _write_lines(folder / "few.jsonl", records[:100])
        _write_lines(folder / "raw.jsonl", ({"text": text} for text in self.texts))
        fewlabel.convert(folder / "gold.jsonl", folder / "gold.tsv")
        rows = [(text, kind) for text, kind in zip(self.texts, self.classes, strict=True)]
        rows = [
            row if k < max(20, len(rows) // 5) else (row[0], None) for k, row in enumerate(rows)
        ]
        _write_lines(folder / "classes.jsonl", ({"text": a, "label": b} for a, b in rows))
        book = openpyxl.Workbook()
        for row in [("text", "label"), *rows]:
            book.active.append(row)
        for cell in book.active["A"]:
            cell.data_type = "s"  # Some start with an equals sign.
        book.save(folder / "classes.xlsx")
        (folder / "word").mkdir()
        for at in range(0, len(self.texts), _SENTENCES_A_DOCUMENT):
            document = docx.Document()
            for text in self.texts[at : at + _SENTENCES_A_DOCUMENT]:
                document.add_paragraph(text)
            document.save(folder / "word" / f"{at}.docx")
        (folder / "spans.rules").write_text(RULES)
        (folder / "classes.rules").write_text(CLASS_RULES)
        fewlabel.train(folder / "gold.jsonl").save(folder / "spans.model")
        fewlabel.train_classifier(folder / "classes.jsonl").save(folder / "classes.model")
