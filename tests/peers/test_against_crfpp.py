import random

import peer_jobs
import pytest
from outputs import GOLDEN, assert_same_output, last_objective
from samples import as_columns, make_sentences


def random_template(rng):
    def line(kind):
        macros = [f"%x[{rng.randint(-3, 3)},{rng.randrange(2)}]" for _ in range(rng.randint(1, 3))]
        return f"{kind}{rng.randrange(3)}:{rng.choice(['/', '', ' ']).join(macros)}"

    lines = [line("U") for _ in range(rng.randint(2, 6))] + ["U:%x[0,0]"]
    lines += rng.choice([["B"], ["B"], [], ["B", line("B")], ["B", "B"], [line("B")]])
    return "".join(each + "\n" for each in rng.sample(lines, len(lines)))


def random_data(count, seed):
    return as_columns(
        [[(w, str(len(w)), y) for w, y in rows] for rows in make_sentences(count, seed)]
    )


def paths_only(text):
    """Equally good paths may come in either order."""
    return [line for line in text.split("\n") if line.startswith("# ")]


@pytest.mark.parametrize("seed", range(8))
def test_random_templates_both_ways(run, crfpp, write, seed):
    rng = random.Random(seed)
    files = write("t", random_template(rng)), write("train", random_data(80, seed))
    test = write("test", random_data(30, seed + 100))
    flags = ["-c", rng.choice(["0.5", "1", "8"]), "-f", rng.choice("112")]
    their_log = crfpp("crf_learn", *flags, "-p1", *files, "theirs")
    our_log = run(*flags, *files, "ours", program="crf_learn").stdout
    assert 0.99 < last_objective(our_log) / last_objective(their_log) < 1.0001
    for model in ("theirs", "ours"):
        shown = run("-v2", "-m", model, test, program="crf_test").stdout
        assert_same_output(shown, crfpp("crf_test", "-v2", "-m", model, test), digits_off=3)
        best = (
            run("-n5", "-m", model, test, program="crf_test").stdout,
            crfpp("crf_test", "-n5", "-m", model, test),
        )
        assert_same_output(*("\n".join(paths_only(text)) for text in best), digits_off=3)


def test_they_convert_our_text_model(run, crfpp):
    here = GOLDEN / "crfpp"
    run("-t", here / "rich.template", here / "train.data", "m", program="crf_learn")
    crfpp("crf_learn", "-C", "m.txt", "converted")
    outputs = (
        crfpp("crf_test", "-v2", "-m", model, here / "test.data") for model in ("m", "converted")
    )
    assert_same_output(*outputs, digits_off=0)


def test_the_modules_agree(in_peers):
    model = str(GOLDEN / "crfpp" / "rich.model")
    mine = peer_jobs.crfpp_answers("fewlabel.compat.CRFPP", model)
    assert mine == pytest.approx(in_peers(peer_jobs.crfpp_answers, "CRFPP", model), abs=1e-5)
