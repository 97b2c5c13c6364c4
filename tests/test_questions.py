import json
import random

import numpy as np
import pytest
from samples import as_columns, make_sentences, respell, words_of

import fewlabel
from fewlabel.active import sentences as published
from fewlabel.active import simulation
from fewlabel.active.loop import STRATEGIES, Loop
from fewlabel.active.pool import Source
from fewlabel.active.questions import WORD
from fewlabel.crf.decoding import Decoding
from fewlabel.formats.tokens.objects import corpus_from_objects
from fewlabel.text.schemes import SCHEMES
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.training.options import TrainOptions
from fewlabel.training.spec import ModelSpec

POOL, TEST = make_sentences(400, seed=1), make_sentences(150, seed=2)
LABELS = ["B-LOC", "B-PER", "I-LOC", "I-PER", "O"]


def loop_of(sentences, strategy="auto"):
    corpus = corpus_from_objects(sentences, None)
    source = Source.of(
        corpus.tokens,
        ModelSpec.of_preset("default", SCHEMES["iob2"], Tokeniser()),
        TrainOptions(),
        False,
    )
    return Loop(source.pool(LABELS, None), strategy), np.array(
        list(map(LABELS.index, corpus.labels.cells())), np.int32
    )


@pytest.fixture
def asked(monkeypatch):
    """The questions that the simulated person was asked."""
    questions, answer = [], simulation._Person.answer
    monkeypatch.setattr(
        simulation._Person,
        "answer",
        lambda self, question: (questions.append(question), answer(self, question)),
    )
    return questions


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_labels_that_were_not_asked_for_change_nothing(strategy, asked):
    def run(pool):
        asked.clear()
        rounds = fewlabel.simulate(pool, TEST, strategy=strategy, step=0.03, rounds=3)["rounds"]
        return [{**each, "seconds": 0} for each in rounds], list(asked)

    rounds, questions = run(POOL)
    parts = [part for question in questions for part in question.parts]
    given, tokens = {t for part in parts for t in range(part.first, part.end)}, iter(range(10**6))
    rows = [[(word, label, next(tokens)) for word, label in own] for own in POOL]
    # Swapping the types of whole spans keeps the labels legal.
    near = {t + step for t in given for step in range(-3, 4)}
    swapped = [[(word, label) for word, label, _ in own] for own in rows]
    for own, changed in zip(rows, swapped, strict=True):
        if near.isdisjoint(t for *_, t in own):
            changed[:] = [(word, "B-LOC" if label == "O" else "O") for word, label, _ in own]
    assert sum(a != b for a, b in zip(swapped, POOL, strict=True)) > 100
    assert run(swapped) == (rounds, questions)

    size = sum(map(len, POOL))
    assert rounds[-1]["labelled"] == pytest.approx(
        sum(part.end - part.first for part in parts) / size
    )
    windows = [
        window
        for question in questions
        for window in {(part.low, part.high) for part in question.parts}
    ]
    assert rounds[-1]["shown"] == pytest.approx(sum(high - low for low, high in windows) / size)
    assert 0.09 <= rounds[-1]["labelled"] < 0.1


def test_auto_beats_random_sentences():
    def f1(strategy):
        return np.mean(
            [
                fewlabel.simulate(POOL, TEST, strategy=strategy, step=0.04, rounds=1, seed=k)[
                    "rounds"
                ][0]["f1"]
                for k in range(3)
            ]
        )

    assert f1("auto") > f1("random") + 0.02


@pytest.mark.parametrize("scheme", ["iob1", "bmes"])
@pytest.mark.parametrize(
    "options", [{}, {"whole_spans": True}, {"rules": "PER: ông [<Capital>+]\nLOC 80%: Huế\n"}]
)
def test_other_schemes_and_options(scheme, options):
    pool, test = (
        [
            list(zip(words, respell([label for _, label in rows], scheme), strict=True))
            for words, rows in zip(words_of(own), own, strict=True)
        ]
        for own in (POOL, TEST)
    )
    assert fewlabel.simulate(pool, test, step=0.1, rounds=2, **options)["rounds"][-1]["f1"] > 0.7


def test_the_published_measures_by_enumeration():
    loop, gold = loop_of([rows[:4] for rows in POOL[:30]])
    loop.answer(0, gold[:40])
    loop.learn()
    model, decoding = fewlabel.Model(loop.model), Decoding(loop.model, loop.pool.batch, str)
    words = [rows[:4] for rows in words_of(POOL[:30])]
    best = np.array([paths[0].probability for paths in model.nbest(words, 5**4)])
    entropies = []
    for paths in model.nbest(words, 5**4):
        marginals = np.zeros((len(paths[0].labels), 5))
        for path in paths:
            marginals[range(len(marginals)), list(map(LABELS.index, path.labels))] += (
                path.probability
            )
        entropies.append(-(marginals * np.log(marginals + 1e-300)).sum())
    assert published.total_token_entropy(decoding) == pytest.approx(entropies, abs=1e-3)
    assert 1 - np.exp(-published.least_confidence(decoding)) == pytest.approx(1 - best, abs=1e-4)
    roots = best ** (1 / np.array(list(map(len, words))))
    assert np.exp(-published.normalised_confidence(decoding)) == pytest.approx(roots, abs=1e-4)


def test_ssal_asks_for_only_a_part_of_what_it_shows(asked):
    rounds = fewlabel.simulate(POOL, TEST, strategy="ssal", step=0.05, rounds=3)["rounds"]
    assert (
        rounds[0]["labelled"] == rounds[0]["shown"]
        and rounds[-1]["labelled"] < 0.8 * rounds[-1]["shown"]
    )
    sentences = [question.parts[0].low for question in asked]
    assert len(set(sentences)) == len(sentences)


@pytest.mark.parametrize("strategy", ["auto", "lc"])
def test_repeated_text_is_asked_about_once_until_nothing_is_left(strategy):
    distinct = list(dict.fromkeys(map(tuple, POOL[:12])))
    loop, gold = loop_of(distinct * 20, strategy)
    words, seen = loop.pool.tokens.columns[0].cells(), []
    while loop.plan(10) or loop.ask():
        while question := loop.ask():
            loop.close(question)
            if question.kind != WORD:
                low, first, end, high = question.parts[0]
                seen.append((tuple(words[low:high]), first - low))
                loop.answer(first, gold[first:end])
        loop.learn()
    assert len(set(seen)) == len(seen) >= len(distinct)


def test_the_first_question_is_about_something_like_a_name():
    loop, _ = loop_of(
        [
            [(word, "O") for word in text.split()]
            for text in ["The man met Anna at the fair .", "The day was long ."] * 3
        ]
    )
    loop.plan(1)
    assert loop.pool.tokens.columns[0].cells()[loop.ask().parts[0].first] == "Anna"


def test_an_answer_about_a_word_becomes_a_rule(asked, monkeypatch):
    rng, loops = random.Random(0), []
    words = ["".join(rng.choices("abcdefgh", k=5)) for _ in range(80)]
    names = words[:30]
    pool = [
        [
            (rng.choice(names), "B-PER") if rng.random() < 0.3 else (rng.choice(words[30:]), "O")
            for _ in range(8)
        ]
        for _ in range(400)
    ]
    monkeypatch.setattr("fewlabel.active.doubts._STRETCHES_A_WORD", 4)
    monkeypatch.setattr(simulation, "Loop", lambda *given: loops.append(Loop(*given)) or loops[0])
    fewlabel.simulate(pool, pool[:20], step=0.003, rounds=6, clusters=False)
    about_words = [question for question in asked if question.kind == WORD]
    assert about_words and all(question.labelled == 3 for question in about_words)
    assert len(loops[0].rules) == len(about_words)
    assert all((rule.label == "PER") == (rule.pattern.text in names) for rule in loops[0].rules)


def test_command(run, write, tmp_path):
    write("a.tsv", as_columns(POOL)), write("b.tsv", as_columns(TEST))
    found = json.loads(run("simulate", "a.tsv", "b.tsv", "--rounds", "2", "--json").stdout)
    assert [round(each["labelled"], 2) for each in found["rounds"]] == [0.02, 0.04]
    table = run(
        "simulate", "a.tsv", "b.tsv", "--rounds", "2", "--strategy", "lc,tte", "--plot", "c.png"
    ).stdout
    assert [line.split()[0] for line in table.splitlines()] == [
        "strategy",
        "lc",
        "lc",
        "tte",
        "tte",
    ]
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "use one of auto"
        in run("simulate", "a.tsv", "b.tsv", "--strategy", "best", ok=False).stderr
    )
    assert "shares" in run("simulate", "a.tsv", "b.tsv", "--step", "2", ok=False).stderr


def test_chinese_words_line_up_with_tokens_of_any_kind():
    tokens = ["张", "三", "在", "北", "京", "用", "iPhone", " ", "15", "\ud800", "。"]
    model = fewlabel.train(
        [[(word, "O" if k > 1 else "BI"[k] + "-PER") for k, word in enumerate(tokens)]],
        preset="chinese-words",
    )
    assert {"Upw:B北京", "Upw:E北京", "Upw:S。"} <= set(model.parameters.nodes.names.to_list())
    assert model.tag([tokens, []])[0][:3] == ["B-PER", "I-PER", "O"]
