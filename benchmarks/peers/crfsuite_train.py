"""Train python-crfsuite on a CRF++ template's features, printing the objective as it goes.

Usage: crfsuite_train.py TEMPLATE DATA ALGORITHM C1 C2
"""

import os
import re
import sys

import pycrfsuite

MACRO = re.compile(r"%x\[(-?\d+),(\d+)\]")
REACH = 8


def read_templates(path):
    with open(path, encoding="utf-8") as file:
        lines = [line.strip() for line in file if line.startswith("U")]
    return [
        (MACRO.sub("%s", line), [(int(row), int(column)) for row, column in MACRO.findall(line)])
        for line in lines
    ]


def read_sentences(path):
    with open(path, encoding="utf-8") as file:
        blocks = file.read().strip().split("\n\n")
    return [[re.split("[ \t]", line) for line in block.split("\n")] for block in blocks]


def expand(templates, rows):
    before = [f"_B-{k}" for k in range(REACH, 0, -1)]
    after = [f"_B+{k}" for k in range(1, REACH + 1)]
    columns = [[*before, *column, *after] for column in zip(*rows, strict=True)]
    features = []
    for pattern, macros in templates:
        cells = [columns[column][REACH + row : REACH + row + len(rows)] for row, column in macros]
        features.append([pattern % values for values in zip(*cells, strict=True)])
    return list(zip(*features, strict=True))


def main(template, data, algorithm, c1, c2):
    class Trainer(pycrfsuite.BaseTrainer):
        def message(self, text):
            if text.startswith("Loss:"):
                print(f"obj={text.split()[1]}", flush=True)

    trainer = Trainer(algorithm)
    templates = read_templates(template)
    for rows in read_sentences(data):
        trainer.append(expand(templates, rows), [row[-1] for row in rows])
    trainer.set_params(
        {"c2": float(c2), "feature.possible_states": 1, "feature.possible_transitions": 1}
    )
    if algorithm == "lbfgs":
        trainer.set("c1", float(c1))
    trainer.train(os.devnull)


if __name__ == "__main__":
    main(*sys.argv[1:])
