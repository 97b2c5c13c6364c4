"""These tests need the real programs, which `make test-peers` installs in .peers.

That environment has an older Python, so the peers' libraries run in a process of their own.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import peer_jobs
import pytest

from fewlabel.compat import pycrfsuite

PEERS = Path(__file__).parents[2] / ".peers"


@pytest.fixture
def crfpp(run):
    return lambda program, *arguments: run(*arguments, program=PEERS / "bin" / program).stdout


@pytest.fixture(scope="session")
def in_peers():
    """Call a function of `peer_jobs` in the peers' interpreter, and return its result."""
    command = [PEERS / "bin" / "python", "-I", peer_jobs.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def call(job, *arguments):
            pickle.dump((job.__name__, arguments), process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
            assert not error, error
            return result

        yield call


@pytest.fixture
def on_our_pycrfsuite(in_peers, monkeypatch):
    """Let this process import the pure-Python peers, with our pycrfsuite in place of theirs."""
    monkeypatch.setattr(sys, "path", [*sys.path, in_peers(peer_jobs.site_packages)])
    monkeypatch.setitem(sys.modules, "pycrfsuite", pycrfsuite)
