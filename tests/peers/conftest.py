"""These tests need the real programs, which `make test-peers` installs in a place of their own."""

import sys
from pathlib import Path

import pytest

PEERS = Path(__file__).parents[2] / ".peers"
sys.path += map(str, PEERS.glob("lib/python*/site-packages"))


@pytest.fixture
def crfpp(run):
    return lambda program, *arguments: run(*arguments, program=PEERS / "bin" / program).stdout
