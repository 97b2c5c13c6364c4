"""A built wheel, in an environment of its own that cannot be written to."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import servers

import fewlabel

ROOT = Path(__file__).parents[2]
# Root ignores a file's permissions unless it gives up these.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner"] * (
    os.geteuid() == 0
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command, and the environment's variables. PYTHON and SOURCE choose what is installed."""
    folder = tmp_path_factory.mktemp("install")
    if not (source := os.environ.get("SOURCE")):
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT],
            check=True,
        )
        (source,) = folder.glob("*.whl")
    subprocess.run(
        [os.environ.get("PYTHON", sys.executable), "-m", "venv", folder / "env"], check=True
    )
    subprocess.run([folder / "env/bin/pip", "install", "-q", "--no-compile", source], check=True)
    subprocess.run(["chmod", "-R", "a-w", folder / "env"], check=True)
    (folder / "home").mkdir()
    yield (
        [*AS_A_USER, folder / "env/bin/fewlabel"],
        {"HOME": str(folder / "home"), "PATH": os.environ["PATH"]},
    )
    assert not list(folder.glob("env/**/*.nbc")) and list(folder.glob("home/**/*.nbc"))
    subprocess.run(["chmod", "-R", "u+w", folder / "env"], check=True)


@pytest.fixture
def run(installed, tmp_path):
    command, variables = installed
    return lambda *arguments: subprocess.run(
        [*command, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True
    )


def test_the_demo_presets_and_packs(run, tmp_path):
    demo = run("demo")
    assert (
        demo.returncode == 0
        and "]PER" in demo.stdout
        and (tmp_path / "fewlabel-demo.html").exists()
    ), demo.stderr
    assert (
        "Ubias" in run("presets", "chinese-words").stdout
        and "PER" in run("rules", "pack", "vi-legal").stdout
    )


def test_the_page(installed, write, tmp_path):
    command, variables = installed
    server = servers.Server(
        ["annotate", "p", write("a.txt", "张三在北京工作。"), "--labels", "PER"],
        tmp_path,
        variables,
        command,
    )
    try:
        for path in (Path(fewlabel.__file__).parent / "web" / "static").iterdir():
            assert server.client.get(f"/static/{path.name}").content == path.read_bytes()
        assert server.api("ask", who="a")["kind"] == "question"
    finally:
        server.kill()


@pytest.mark.parametrize(
    ("option", "extra"),
    [("--encoder=x", "encoder"), ("--device=cuda", "gpu"), ("--scheduler=local:1", "cluster")],
)
def test_a_missing_extra_names_its_command(run, train_file, option, extra):
    done = run("train", train_file, "-o", "m", option)
    assert (
        done.returncode == 1
        and f'pip install ".[{extra}]"' in done.stderr
        and "Traceback" not in done.stderr
    )


def test_plotting_names_its_extra(run, train_file):
    done = run("simulate", train_file, train_file, "--plot", "curves.png")
    assert done.returncode == 1 and 'pip install ".[plot]"' in done.stderr
