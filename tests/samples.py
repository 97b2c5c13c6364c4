"""Invented sentences with enough noise that training has something to weigh."""

import random

TEMPLATE = "U0:%x[0,0]\nU1:%x[-1,0]\nU2:%x[1,0]\nU3:%x[-1,0]/%x[0,0]\nB\n"

_NAMES = ["An", "Bình", "Chi", "Dũng", "Hà", "Lan", "Nam", "Sơn"]
_PLACES = ["Hà", "Nam", "Sơn", "Huế", "Tây", "Đông", "Giang"]
_OTHERS = ["đã", "đi", "gặp", "nói", "và", "với", "nhà", "xe", ",", "#"]


def make_sentences(count, seed):
    """Rows of a word and an IOB2 label."""
    rng = random.Random(seed)
    sentences = []
    for _ in range(count):
        rows = []
        for _ in range(rng.randint(1, 7)):
            kind, cue, words = rng.choice(
                [("PER", "ông", _NAMES), ("LOC", "ở", _PLACES), *[(None, None, _OTHERS)] * 3]
            )
            if kind is None:
                rows.append((rng.choice(words), "O"))
                continue
            rows += [(cue, "O")] * (rng.random() < 0.8)
            rows += [(rng.choice(words), f"{'BI'[k > 0]}-{kind}") for k in range(rng.randint(1, 3))]
        sentences.append(rows)
    return sentences


def words_of(sentences):
    return [[row[0] for row in rows] for rows in sentences]


def labels_of(sentences):
    return [[row[-1] for row in rows] for rows in sentences]


def as_columns(sentences, separator="\t"):
    return "".join("".join(separator.join(row) + "\n" for row in rows) + "\n" for rows in sentences)


def spans_of(labels):
    """IOB2 read as conlleval reads it, the obvious way."""
    spans = []
    for t, label in enumerate(labels):
        if label[0] == "I" and spans and spans[-1][1:] == (t, label[2:]):
            spans[-1] = (spans[-1][0], t + 1, label[2:])
        elif label != "O":
            spans.append((t, t + 1, label[2:]))
    return spans


def respell(labels, scheme):
    """IOB2 labels in another scheme."""
    out, previous = ["O"] * len(labels), None
    for start, end, kind in spans_of(labels):
        if scheme in ("iob1", "iob2"):
            begins = scheme == "iob2" or previous == (start, kind)
            letters = "IB"[begins] + "I" * (end - start - 1)
        else:
            b, i, e, s = {"bioes": "BIES", "bilou": "BILU", "bmes": "BMES"}[scheme]
            letters = s if end - start == 1 else b + i * (end - start - 2) + e
        out[start:end], previous = [f"{letter}-{kind}" for letter in letters], (end, kind)
    return out
