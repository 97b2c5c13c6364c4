"""`fewlabel annotate`"""

from typing import Annotated
lazy import secrets
lazy import threading

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.runtime.errors import log
from fewlabel.training.options import CONTEXT
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.project.curve import Curve
lazy from fewlabel.project.opening import open_project, read_test
lazy from fewlabel.project.options import SessionOptions
lazy from fewlabel.project.session import Session
lazy from fewlabel.web import listening
lazy from fewlabel.web.annotation import annotation_app
lazy from fewlabel.web.guard import is_loopback


def annotate(
    project: Annotated[str, Argument(metavar="PROJECT", help="A folder; it is made if it is new.")],
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="[PATH]...", help="Documents to add, with any annotations that they have."
        ),
    ] = None,
    labels: Annotated[str, Option(metavar="A,B", help="Types to add.")] = "",
    rules: options.Rules = None,
    classify: Annotated[bool, Option("--classify", help="Give whole texts a class.")] = False,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this, and ask for no random checks.")
    ] = None,
    strategy: Annotated[str, Option(metavar="NAME", help="auto, random, tte, lc or lc2.")] = "auto",
    context: options.Context = CONTEXT,
    encoder: options.Encoder = None,
    preset: options.Preset = None,
    split: options.Split = None,
    port: options.Port = 8470,
    host: options.Host = "127.0.0.1",
    threads: options.Threads = 0,
    seed: options.Seed = 0,
    format: options.Format = "auto",
    encoding: options.Encoding = None,
    label_column: options.LabelColumn = None,
    text_column: options.TextColumn = None,
    offsets: options.Offsets = "auto",
    label_map: options.LabelMap = None,
) -> None:
    """Answer a model's questions on a local page, while it learns."""

    reading = Reading(format, encoding, label_column, text_column, offsets, label_map)
    token = listening.given_token() or secrets.token_urlsafe(24)
    listener = listening.listen(host, port)
    store = open_project(
        project,
        paths or [],
        labels=options.names_in(labels),
        rules=rules,
        classify=classify,
        preset=preset,
        split=split,
        reading=reading,
    )
    held_out = read_test(test, store.project, reading) if test else None
    log.info("Reading the text…")
    session = Session(
        store, SessionOptions(strategy, context, encoder, held_out is None, threads, seed)
    )
    curve = Curve(session, held_out)
    threading.Thread(target=curve.keep_updated, daemon=True).start()
    session.wait_until_learned()
    if not is_loopback(host):
        log.warning(
            "the text and the token will cross the network unencrypted; prefer an SSH tunnel"
        )
    print(f"Open {listening.address_of(listener, token)}", flush=True)
    log.info("Answers are saved as they are given. Ctrl-C stops the page.")
    listening.run(annotation_app(session, curve, token, is_loopback(host)), listener)
