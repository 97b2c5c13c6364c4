"""One program for both libraries: feature dicts, as sklearn-crfsuite's users write them.

Usage: estimator_job.py MODULE DATA fit C1 C2 MODEL
       estimator_job.py MODULE DATA use MODEL
"""

import importlib
import json
import sys
import time


def features(rows, t):
    word, tag = rows[t][:2]
    found = {
        "bias": 1.0,
        "lower": word.lower(),
        "suffix3": word[-3:],
        "suffix2": word[-2:],
        "upper": word.isupper(),
        "title": word.istitle(),
        "digit": word.isdigit(),
        "tag": tag,
        "tag2": tag[:2],
    }
    for side, at in (("-1", t - 1), ("+1", t + 1)):
        if 0 <= at < len(rows):
            word, tag = rows[at][:2]
            near = {"lower": word.lower(), "title": word.istitle(), "tag": tag, "tag2": tag[:2]}
            found |= {f"{side}:{key}": value for key, value in near.items()}
        else:
            found[f"{side}:end"] = True
    return found


def best_time(job, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


def main(module, data, action, *arguments):
    CRF = importlib.import_module(module).CRF
    with open(data, encoding="utf-8") as file:
        sentences = [
            list(map(str.split, block.split("\n"))) for block in file.read().strip().split("\n\n")
        ]
    X = [[features(rows, t) for t in range(len(rows))] for rows in sentences]
    y = [[row[-1] for row in rows] for rows in sentences]
    if action == "fit":
        crf = CRF(c1=float(arguments[0]), c2=float(arguments[1]), model_filename=arguments[2])
        crf.set_params(max_iterations=200)  # Ours stops well before; the peer may need thousands.
        seconds = best_time(lambda: crf.fit(X, y), 1)
        losses = [(each["loss"], each["time"]) for each in crf.training_log_.iterations]
        return {"fit": seconds, "losses": losses}
    crf = CRF(model_filename=arguments[0])
    short = [items[:8] for items in X if len(items) >= 8][:1000]
    tag = crf.tagger_.tag
    return {
        "`predict`": best_time(lambda: crf.predict(X), 3),
        "`predict_marginals`": best_time(lambda: crf.predict_marginals(X), 2),
        "`Tagger.tag`, 8 tokens a call": best_time(lambda: list(map(tag, short)), 5) / len(short),
        "`fit` on 50 sentences": best_time(lambda: CRF().fit(X[:50], y[:50]), 5),
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
