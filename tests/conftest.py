import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from samples import TEMPLATE, as_columns, make_sentences
from servers import Server

import fewlabel

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def sentences():
    return make_sentences(150, seed=0)


@pytest.fixture(scope="session")
def model(sentences):
    return fewlabel.train(sentences, template=TEMPLATE)


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def train_file(write, sentences):
    return write("train.tsv", as_columns(sentences))


@pytest.fixture
def run(tmp_path):
    """Run one of the installed programs in the test's folder."""

    def run_program(*arguments, program="fewlabel", stdin=b"", ok=True, **options):
        done = subprocess.run(
            [Path(sys.executable).parent / program, *map(os.fspath, arguments)],
            input=stdin if isinstance(stdin, bytes) else stdin.encode(),
            capture_output=True,
            cwd=tmp_path,
            **options,
        )
        done.stdout, done.stderr = (
            text.decode(errors="surrogateescape") for text in (done.stdout, done.stderr)
        )
        assert (done.returncode == 0) == ok, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run_program


@pytest.fixture
def start(tmp_path):
    """Start one of the servers in the test's folder, on a free port of this computer."""
    started = []

    def start_server(*arguments, **options):
        started.append(Server(arguments, tmp_path, **options))
        return started[-1]

    yield start_server
    for server in started:
        server.kill()
