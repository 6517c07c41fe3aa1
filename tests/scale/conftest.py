import os

import dask
import pytest
from distributed import Client, LocalCluster

from tests.support.products import as_if_large


@pytest.fixture
def large():
    """Products take the routes of a large input."""
    with as_if_large():
        yield


@pytest.fixture
def client(tmp_path):
    settings = {"temporary-directory": str(tmp_path), "distributed.scheduler.http.routes": []}
    if hasattr(os, "fork"):
        settings["distributed.worker.multiprocessing-method"] = "forkserver"  # whose workers start sooner
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
