"""Comparing what crf_test and crf_learn print."""

import re
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parent / "golden"
_PROBABILITY = re.compile(r"\b[01]\.\d{6}\b")


def assert_same_output(ours, theirs, digits_off=1):
    assert _PROBABILITY.sub("P", ours) == _PROBABILITY.sub("P", theirs)
    found, wanted = ([float(p) for p in _PROBABILITY.findall(text)] for text in (ours, theirs))
    assert found == pytest.approx(wanted, abs=(digits_off + 0.01) * 1e-6, rel=0)


def last_objective(log):
    return float(re.findall(r"obj=(\S+)", log)[-1])
