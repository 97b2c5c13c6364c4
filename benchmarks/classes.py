"""Text classification: the default's accuracy and speed, and the paper's table of votes."""

import gzip
import itertools
import json
import logging
import random
import time
import warnings
from collections import Counter

import numpy as np
from few_labels import encode_each_once
from harness import HERE, PEERS, heading, ours, row, run
from scipy import sparse, stats
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import LinearSVC

import fewlabel
from fewlabel.classify.calibration import USUAL_SHARPNESS, softmax
from fewlabel.classify.features import Featuriser
from fewlabel.classify.tri_method import bag_of_words
from fewlabel.classify.voting import VOTES
from fewlabel.classify.words import cut_words
from fewlabel.text.tokens import split

CORPORA = ("hit-questions", "trec-questions")
RATIOS = (0.2, 0.4, 0.6, 0.8)
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def pairs_of(data, corpus, part):
    lines = gzip.decompress((data.folder / corpus / f"{part}.jsonl.gz").read_bytes()).splitlines()
    return [(each["text"], each["label"]) for each in map(json.loads, lines)]


def hidden(pairs, ratio, seed):
    """With that share of the labels taken away."""
    chosen = set(random.Random(seed).sample(range(len(pairs)), round(ratio * len(pairs))))
    return [(text, None if k in chosen else label) for k, (text, label) in enumerate(pairs)]


def _accuracy(data, corpus, ratio, **options):
    logging.disable(logging.WARNING)
    train, test = (pairs_of(data, corpus, part) for part in ("train", "test"))
    models = (
        fewlabel.train_classifier(hidden(train, ratio, seed), seed=seed, **options)
        for seed in range(5)
    )
    mean = np.mean([fewlabel.evaluate_classifier(model, test).accuracy for model in models])
    return f"{100 * mean:.1f}"


def picked_rules(pairs, count=30):
    """In turn, the word or pair that is 80% pure and gets most of the texts left right."""
    words, rules = cut_words([text for text, _ in pairs]), []
    lists = split([words.values[k].lower() for k in words.ids], words.bounds)
    left = [
        ({*own, *map(" ".join, itertools.pairwise(own))}, label)
        for own, (_, label) in zip(lists, pairs, strict=True)
    ]
    for _ in range(count):
        uses = Counter(phrase for phrases, _ in left for phrase in phrases)
        right = Counter((phrase, label) for phrases, label in left for phrase in phrases)
        _, phrase, label = max((n, *key) for key, n in right.items() if n >= 0.8 * uses[key[0]])
        rules.append(f'{label}: "{phrase}"\n')
        left = [each for each in left if phrase not in each[0]]
    return "".join(rules)


def _table(data, title, settings):
    ratios = (*RATIOS, 0.97)
    heading(title, "Corpus", "Options", *(f"{ratio:.0%}" for ratio in ratios))
    for corpus in CORPORA:
        for name, (options, own) in settings(corpus).items():
            row(
                f"`{corpus}`",
                name,
                *(
                    _accuracy(data, corpus, ratio, **options) if ratio in (own or ratios) else ""
                    for ratio in ratios
                ),
            )


def classes(data, _patience):
    _table(
        data,
        "Accuracy, by the share that is unlabelled",
        lambda corpus: {
            "`--method supervised`": ({"method": "supervised"}, None),
            "`auto`": ({}, None),
            "30 written rules": ({"rules": HERE / f"{corpus}.rules"}, (0.8, 0.97)),
            "30 picked rules": (
                {"rules": picked_rules(pairs_of(data, corpus, "train"))},
                (0.8, 0.97),
            ),
        },
    )


def class_encoder(data, _patience):
    """It needs the extra `encoder`."""
    from fewlabel.features.encoder import TextTransformer

    encode_each_once(TextTransformer)
    _table(
        data,
        f"With {ENCODER}",
        lambda corpus: {
            "`--encoder`": ({"encoder": ENCODER}, (0.2, 0.8)),
            "The same, and 30 written rules": (
                {"encoder": ENCODER, "rules": HERE / f"{corpus}.rules"},
                (0.97,),
            ),
        },
    )


def class_speed(data, _patience):
    heading(
        "Classifying",
        "Corpus",
        "`classify train`",
        "Questions",
        "`classify predict`",
        "Questions a second",
        "In Python",
    )
    for corpus in CORPORA:
        train, many, model = (
            data.scratch / name for name in ("train.jsonl", "many.jsonl", "model")
        )
        records = (
            {"text": text, "label": label}
            for text, label in hidden(pairs_of(data, corpus, "train"), 0.8, 0)
        )
        train.write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records))
        training = ours("classify", "train", train, "-o", model)
        texts = [text for text, _ in pairs_of(data, corpus, "test")]
        texts = (texts * 700)[:1_000_000]
        many.write_text(
            "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
        )
        whole = ours("classify", "predict", model, many, discard=True)
        loaded = fewlabel.load(model)
        loaded.predict(texts[:10])
        started = time.perf_counter()
        loaded.predict(texts)
        rates = (
            f"{len(texts) / seconds:,.0f}"
            for seconds in (whole.seconds, time.perf_counter() - started)
        )
        row(f"`{corpus}`", training, f"{len(texts):,}", whole, *rates)


def _summary(results):
    accuracies, seconds = 100 * np.array(results)[:, 0], np.array(results)[:, 1]
    margin = stats.t.ppf(0.975, len(results) - 1) * stats.sem(accuracies)
    return f"{accuracies.mean():.2f} ± {margin:.2f}, {seconds.mean():.2f} s"


class _SoftSvm(LinearSVC):
    """Self-training wants probabilities."""

    def predict_proba(self, X):
        return softmax(USUAL_SHARPNESS * self.decision_function(X))


def votes(data, _patience):
    warnings.simplefilter("ignore")
    heading(
        "Three SVMs on a bag of words, on hit-questions",
        "Learner",
        *(f"{ratio:.0%} unlabelled" for ratio in RATIOS),
    )
    train, test = (pairs_of(data, "hit-questions", part) for part in ("train", "test"))
    featuriser, texts = Featuriser.learn([text for text, _ in train])
    own, unseen = (
        bag_of_words(each, featuriser.kinds)
        for each in (texts, featuriser([text for text, _ in test]))
    )
    names = sorted({label for _, label in train + test})
    truth = np.array([names.index(label) for _, label in test])
    splits = {
        ratio: np.array(
            [
                [names.index(label) if label else -1 for _, label in hidden(train, ratio, seed)]
                for seed in range(10)
            ]
        )
        for ratio in RATIOS
    }

    def measure(fit, ratio):
        for seed, labels in enumerate(splits[ratio]):
            started = time.perf_counter()
            model = fit(labels, seed)
            seconds = time.perf_counter() - started
            yield (model.predict(unseen) == truth).mean(), seconds

    def tri(rows, vote):
        return lambda labels, seed: fewlabel.TriTrainingClassifier(
            vote=vote, random_state=seed
        ).fit(rows, labels)

    learners = {
        "One SVM": lambda labels, seed: LinearSVC(random_state=seed).fit(
            own[labels >= 0], labels[labels >= 0]
        ),
        "`SelfTrainingClassifier`": lambda labels, seed: SelfTrainingClassifier(
            _SoftSvm(random_state=seed)
        ).fit(own, labels),
        **{f"`--vote {vote}`": tri(own, vote) for vote in VOTES},
        "The same, on dense rows": tri(own.toarray(), VOTES[-1]),
    }
    for name, fit in learners.items():
        row(name, *(_summary(list(measure(fit, ratio))) for ratio in RATIOS))
    matrix, labels, cells = data.scratch / "rows.npz", data.scratch / "labels.npz", []
    sparse.save_npz(matrix, sparse.vstack((own, unseen)).tocsr())
    for ratio in RATIOS:
        np.savez(labels, labels=splits[ratio], test=truth)
        cells.append(
            _summary(
                run(PEERS / "python", HERE / "peers" / "sslearn_tri.py", matrix, labels).report
            )
        )
    row("`sslearn`, on dense rows", *cells)
