"""The work that the tests compare. Each function runs on both sides and returns plain data.

The tests call a function directly for fewlabel's side. For the other side, the peers' interpreter
runs this file as a script that answers pickled calls. So it must stay valid Python 3.13.
"""

import inspect
import os
import pickle
import shutil
import sys
import sysconfig
import traceback
from importlib import import_module
from unittest import mock


def site_packages():
    return sysconfig.get_path("purelib")


def crfpp_answers(module, model):
    tagger = import_module(module).Tagger(f"-m {model} -v 3 -n2 -c 1.5")
    for line in ("Minh NP", "thích V", "mưa N"):
        tagger.add(line)
    tagger.parse()
    found = [tagger.Z(), tagger.prob(), tagger.dsize(), tagger.xsize()]
    for name in ("alpha", "beta", "emission_cost", "best_cost", "prob"):
        found += [getattr(tagger, name)(i, j) for i in range(3) for j in range(5)]
    found += [tagger.next_transition_cost(1, 0, 3), tagger.prev_transition_cost(1, 4, 2)]
    for _ in range(10):
        found += [tagger.next(), tagger.prob(), *map(tagger.y, range(3))]
    return list(map(float, found))


def fit(module, params, X, y, path):
    """Train an estimator, and copy its model file to `path`."""
    crf = import_module(module).CRF(**params).fit(X, y)
    shutil.copy(crf.modelfile.name, path)
    log = crf.training_log_
    return {"features": log.featgen_num_features, "loss": log.last_iteration["loss"]}


def apply_model(module, path, X):
    crf = import_module(module).CRF(model_filename=path)
    return {
        "labels": crf.predict(X).tolist(),
        "weights": crf.state_features_,
        "header": crf.tagger_.info().header,
        "marginals": [each for items in X for each in crf.predict_marginals_single(items)],
    }


def trainer_defaults(module, algorithm):
    return import_module(module).Trainer(algorithm).get_params()


def accuracy(module, algorithm, train, test):
    return float(import_module(module).CRF(algorithm).fit(*train).score(*test))


def estimator_parameters(module):
    parameters = inspect.signature(import_module(module).CRF).parameters
    return [(each.name, each.default) for each in parameters.values()]


def nltk_tags(folder, train, sentences):
    """Return the name of the module that NLTK trained with, and its tags."""
    crf = import_module("nltk.tag.crf")
    with mock.patch("nltk.data.path", [folder]):  # Where NLTK lets models be kept.
        tagger = crf.CRFTagger()
        tagger.train(train, os.path.join(folder, "m"))
        return crf.pycrfsuite.__name__, tagger.tag_sents(sentences)


def parsed_addresses(addresses):
    """Return the name of the module that usaddress tagged with, and its parses."""
    usaddress = import_module("usaddress")
    return usaddress.pycrfsuite.__name__, list(map(usaddress.parse, addresses))


def answer_calls():
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # What a library prints must not mix with the replies.
        while sys.stdin.buffer.peek(1):
            name, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = pickle.dumps((globals()[name](*arguments), None))
            except Exception:
                reply = pickle.dumps((None, traceback.format_exc()))
            replies.write(reply)
            replies.flush()


if __name__ == "__main__":
    answer_calls()
