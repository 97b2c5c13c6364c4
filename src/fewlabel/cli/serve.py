"""The `fewlabel serve` command, which offers a trained model as an HTTP service."""

lazy import gc
lazy import hashlib

from fewlabel.cli import options
from fewlabel.cli.generated import reworded, with_options
from fewlabel.runtime.errors import InputError, log
lazy from fewlabel.api.loading import any_model_of
lazy from fewlabel.crf.model import Model
lazy from fewlabel.formats.models.container import is_container
lazy from fewlabel.formats.source import name_of, read_array
lazy from fewlabel.runtime.threads import thread_count
lazy from fewlabel.web import listening
lazy from fewlabel.web.guard import is_loopback
lazy from fewlabel.web.served_model import ServedModel
lazy from fewlabel.web.service import service_app

_ENCODING = reworded("encoding", help="The text encoding of a model that CRF++ trained.")


@with_options("device", "threads", _ENCODING)
def serve(
    model: options.ModelPath,
    port: options.Port = 8480,
    host: options.Host = "127.0.0.1",
    *,
    device: str,
    threads: int | None,
    encoding: str | None,
) -> None:
    """Serve a model over HTTP, to programs, browsers and Label Studio."""
    token, local, threads = listening.given_token(), is_loopback(host), thread_count(threads)
    if not (local or token):
        raise InputError(
            f"to listen on {host}, set FEWLABEL_TOKEN to a secret that callers must send"
        )
    data = read_array(model)
    version = f"fewlabel-{hashlib.sha256(data.data).hexdigest()[:12]}"
    options.refuse_given("for fewlabel's own models", encoding=encoding and is_container(data))
    loaded = any_model_of(data, name_of(model), device, encoding)
    options.refuse_given(
        "for a classifier", device=device != "cpu" and not isinstance(loaded, Model)
    )
    service = ServedModel(loaded, threads)
    listener = listening.listen(host, port)
    service.warm_up()
    app = service_app(service, version, token, local, threads)
    gc.freeze()  # Otherwise each full garbage collection scans every module, and callers wait.
    print(f"Serving at {listening.address_of(listener, None)}", flush=True)
    log.info("The routes are described at /docs. Ctrl-C stops it.")
    listening.run(app, listener)
