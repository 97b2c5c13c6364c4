"""sslearn's tri-training on saved splits. It takes only dense rows; making them is not timed."""

import json
import sys
import time
import warnings

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC
from sslearn.wrapper import TriTraining

warnings.simplefilter("ignore")
rows, splits = sparse.load_npz(sys.argv[1]).toarray(), np.load(sys.argv[2])
size, results = splits["labels"].shape[1], []
for seed, labels in enumerate(splits["labels"]):
    started = time.perf_counter()
    model = TriTraining(LinearSVC(), random_state=seed).fit(rows[:size], labels)
    seconds = time.perf_counter() - started
    # Its own `predict` fails under NumPy 2, so the vote is taken here.
    a, b, c = (each.predict(rows[size:]) for each in model.h_)
    results.append((float((np.where(b == c, b, a) == splits["test"]).mean()), seconds))
print(json.dumps(results))
