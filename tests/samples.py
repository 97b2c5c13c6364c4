"""Invented sentences with enough noise that training has something to weigh."""

import json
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


def as_documents(sentences, size=5):
    """Records of running text with their spans, of so many sentences each."""
    records = []
    for first in range(0, len(sentences), size):
        text, spans = "", []
        for rows in sentences[first : first + size]:
            starts = [
                len(text) + sum(len(word) + 1 for word, _ in rows[:t]) for t in range(len(rows) + 1)
            ]
            spans += [
                {"start": starts[a], "end": starts[b] - 1, "label": kind}
                for a, b, kind in spans_of([label for _, label in rows])
            ]
            text += " ".join(word for word, _ in rows) + "\n\n"
        records.append({"id": f"case {len(records)}", "text": text, "spans": spans})
    return records


_TOPICS = {
    "LOC": (
        ["{}在哪里", "{}位于哪个城市", "{}在什么地方"],
        ["黄河", "故宫", "泰山", "西湖", "长城"],
    ),
    "HUM": (
        ["谁发明了{}", "{}的作者是谁", "哪位科学家发现了{}"],
        ["电话", "电灯", "火药", "纸张", "长城"],
    ),
    "NUM": (["{}有多少人", "{}的价格是多少", "{}有几个"], ["学校", "公司", "电话", "故宫", "球队"]),
}


def make_questions(count, seed):
    """Pairs of a Chinese question and its class."""
    rng, pairs = random.Random(seed), []
    for _ in range(count):
        label = rng.choice(list(_TOPICS))
        frame, thing = map(rng.choice, _TOPICS[label])
        pairs.append(
            (
                rng.choice(["", "请问", "你知道", "那么"])
                + frame.format(thing)
                + rng.choice(["", "？", "呢"]),
                label,
            )
        )
    return pairs


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
