"""Nearest rows among more than one machine holds: each worker searches its shards of Y, and the lists are merged."""

import numpy as np
from distributed import Client, Future, LocalCluster

import kcore as kc

KERNEL = kc.Linear()  # its distance is the Euclidean one


def load(number: int) -> np.ndarray:
    """One shard of Y. Yours would come from a file."""
    return np.random.default_rng(number).normal(size=(3000, 8))


def prepare(number: int) -> tuple[kc.Reference, int]:
    shard = load(number)
    return KERNEL.against(shard), len(shard)


def search_one(shard: tuple[kc.Reference, int], X: np.ndarray, neighbors: int) -> tuple[kc.Neighbors, int]:
    reference, size = shard
    with kc.threads(1):  # Dask already runs a task on each processor
        return reference.nearest(X, neighbors=min(neighbors, size)), size


def search(client: Client, shards: list[Future], X: np.ndarray, neighbors: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions in the whole of Y, and the distances. Only X and the short lists travel."""
    queries = client.scatter(X, broadcast=True, hash=False)  # or an earlier search's equal X could be freed under it
    found, sizes = zip(
        *client.gather([client.submit(search_one, each, queries, neighbors) for each in shards]), strict=True
    )
    if neighbors > sum(sizes):
        raise ValueError(f"neighbors is {neighbors}, but the shards have {sum(sizes)} rows")
    starts = np.cumsum(sizes) - sizes
    indices = np.hstack([each.indices + start for each, start in zip(found, starts, strict=True)])
    distances = np.hstack([each.distances for each in found])
    best = np.argsort(distances, axis=1, kind="stable")[:, :neighbors]  # so ties still go to the lower position
    return np.take_along_axis(indices, best, axis=1), np.take_along_axis(distances, best, axis=1)


if __name__ == "__main__":
    X = np.random.default_rng(99).normal(size=(200, 8))
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster) as client:
        shards = client.map(prepare, range(4))  # they stay on the workers, for any number of searches
        indices, distances = search(client, shards, X, neighbors=10)

    whole = KERNEL.nearest(X, np.vstack([load(number) for number in range(4)]), neighbors=10)
    assert np.array_equal(indices, whole.indices) and np.allclose(distances, whole.distances)
    print("The first query's nearest rows are", indices[0])
