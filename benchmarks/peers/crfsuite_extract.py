"""Raw text to JSON Lines the usual way: a Python feature function and python-crfsuite.

Usage: crfsuite_extract.py train DATA.tsv MODEL
       crfsuite_extract.py extract DOCUMENTS.jsonl MODEL
"""

import json
import re
import sys

import pycrfsuite

SENTENCE = re.compile(r"[^\n]+?(?:[.!?](?=\s)|$)", re.MULTILINE)
TOKEN = re.compile(r"\w+|\S")


def features(words):
    lower = [word.lower() for word in words]
    items = []
    for t, word in enumerate(words):
        item = {"w": word, "l": lower[t], "x": word[-3:], "t": word.istitle(), "d": word.isdigit()}
        for step in (-2, -1, 1, 2):
            if 0 <= t + step < len(words):
                item[f"l{step}"], item[f"t{step}"] = lower[t + step], words[t + step].istitle()
        item["ll-1"], item["ll+1"] = " ".join(lower[t - 1 : t + 1]), " ".join(lower[t : t + 2])
        items.append(item)
    return items


def train(data, model):
    trainer = pycrfsuite.Trainer(params={"c2": 0.1, "max_iterations": 100}, verbose=False)
    with open(data, encoding="utf-8") as file:
        for block in file.read().strip().split("\n\n"):
            words, labels = zip(*(line.split("\t") for line in block.split("\n")), strict=True)
            trainer.append(features(words), labels)
    trainer.train(model)


def spans_of(tagger, text):
    spans = []
    for sentence in SENTENCE.finditer(text):
        tokens = list(TOKEN.finditer(text, *sentence.span()))
        for t, label in enumerate(tagger.tag(features([token[0] for token in tokens]))):
            if label[0] == "I" and t and spans:
                spans[-1]["end"] = tokens[t].end()
            elif label != "O":
                start, end = tokens[t].span()
                score = tagger.marginal(label, t)
                spans.append({"start": start, "end": end, "label": label[2:], "score": score})
    return spans


def extract(documents, model):
    tagger = pycrfsuite.Tagger()
    tagger.open(model)
    with open(documents, encoding="utf-8") as file:
        for document in map(json.loads, file):
            document["spans"] = spans_of(tagger, document["text"])
            print(json.dumps(document, ensure_ascii=False))


if __name__ == "__main__":
    {"train": train, "extract": extract}[sys.argv[1]](*sys.argv[2:])
