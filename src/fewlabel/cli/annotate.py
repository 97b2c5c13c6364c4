"""The `fewlabel annotate` command, which opens a project and serves its labelling page."""

from typing import Annotated, Any
lazy import secrets
lazy import threading

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.cli.classify import require_columns_exist
from fewlabel.cli.generated import with_options
from fewlabel.formats.reading import Reading
from fewlabel.runtime.errors import log
from fewlabel.training.options import CONTEXT
lazy from fewlabel.formats.annotations.project import is_project, read_project
lazy from fewlabel.formats.reading_options import require_options_apply
lazy from fewlabel.project.curve import Curve
lazy from fewlabel.project.opening import open_project, read_test
lazy from fewlabel.project.options import SessionOptions
lazy from fewlabel.project.session import Session
lazy from fewlabel.web import listening
lazy from fewlabel.web.annotation import annotation_app
lazy from fewlabel.web.guard import is_loopback


def _require_reading_applies(
    reading: Reading, inputs: list[str], project: str, classify: bool
) -> None:
    """Refuse a reading option that has no effect on the inputs, before the project is changed."""
    if reading == Reading():
        return
    if not inputs:
        options.refuse_given("with no files to read", format=reading.format != "auto")
        require_options_apply(inputs, reading)
    elif classify or (is_project(project) and read_project(project).has_classes):
        options.refuse_given(
            "for classes", offsets=reading.offsets != "auto", label_map=reading.label_map
        )
        require_columns_exist(reading)
    else:
        require_options_apply(inputs, reading, columns=True)


@with_options(
    *("rules", "encoder", "preset", "split", "threads", "seed"),
    *options.reading_options("labelled", "classes"),
)
def annotate(
    project: Annotated[
        str,
        Argument(
            metavar="PROJECT",
            help="The folder that keeps the documents and your answers. It is made if need be.",
        ),
    ],
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="PATH",
            help="Files or folders of documents to add, with any annotations that they have.",
        ),
    ] = None,
    labels: Annotated[
        str, Option(metavar="A,B", help="Entity types or classes to add, such as PER,ORG.")
    ] = "",
    classify: Annotated[
        bool, Option("--classify", help="Give each whole text a class, instead of marking spans.")
    ] = False,
    test: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Score the model on this labelled file, instead of asking you to check random "
            "samples.",
        ),
    ] = None,
    strategy: Annotated[
        str,
        Option(
            metavar="NAME",
            help="How to choose questions. auto asks about doubtful tokens. The others ask for "
            "whole sentences: random, tte (total token entropy), lc (least confidence) or lc2 "
            "(least confidence per token).",
        ),
    ] = "auto",
    context: options.Context = CONTEXT,
    port: options.Port = 8470,
    host: options.Host = "127.0.0.1",
    *,
    rules: list[str] | None,
    encoder: str | None,
    preset: str | None,
    split: str | None,
    threads: int | None,
    seed: int,
    **reading_options: Any,
) -> None:
    """Label documents in your browser, while a model learns from you."""
    reading, paths = Reading(**reading_options), paths or []
    _require_reading_applies(reading, [*paths, test] if test else paths, project, classify)
    options.refuse_given(
        "with no files to read", encoding=reading.encoding and not (paths or test or rules)
    )
    token = listening.given_token() or secrets.token_urlsafe(24)
    listener = listening.listen(host, port)
    store = open_project(
        project,
        paths,
        labels=options.split_names(labels),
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
