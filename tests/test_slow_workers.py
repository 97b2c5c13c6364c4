"""A worker that is slow to answer, on a real local cluster."""

import os
import signal
import threading

import dask
import pytest

from fewlabel.distributed import connection
from fewlabel.distributed.worker_shards import WorkerShards


@pytest.fixture
def cluster():
    """A cluster to reach by address. With TLS, a stopped worker accepts no connection."""
    with connection.connect("local:1") as owner:
        keys = {"cert": owner.security.tls_client_cert, "key": owner.security.tls_client_key}
        settings = {f"distributed.comm.tls.client.{name}": keys[name] for name in keys}
        with dask.config.set(
            settings | {"distributed.comm.tls.ca-file": owner.security.tls_ca_file}
        ):
            yield owner.cluster


def test_a_worker_that_is_stopped_for_a_while_is_waited_for(cluster):
    with connection.connect(cluster.scheduler_address) as client:
        residents = WorkerShards(client)
        residents.create([str])
        (worker,) = cluster.workers.values()
        os.kill(worker.pid, signal.SIGSTOP)
        threading.Timer(7, os.kill, (worker.pid, signal.SIGCONT)).start()
        assert residents.call_one(0, "zfill", (3,)) == "001"


@pytest.mark.parametrize(
    ("error", "remedy"),
    [(OSError("Timed out"), "reach its port"), (ImportError("x"), "this version of fewlabel")],
)
def test_the_remedy_fits_the_failure(error, remedy):
    assert remedy in str(connection.failure(error))
