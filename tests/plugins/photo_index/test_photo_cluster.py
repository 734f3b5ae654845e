"""Two Dask workers on this machine index photos as a local run does, even if one is killed."""

import os
import signal

import pytest
from distributed import Client, LocalCluster

import nearkin as nk
from nearkin.cluster import connect


@pytest.fixture(scope="module")
def client():
    quiet = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster, set_as_default=False) as joined,
    ):
        yield joined


def ranking(index, image):
    return [(hit.name, hit.score, hit.inliers) for hit in index.search(image)]


def test_the_command_joins_a_scheduler(client, own, pictures, cli, monkeypatch):
    monkeypatch.chdir(own)
    flags = "--out", "remote", "--scheduler", client.scheduler.address
    assert cli("photos", "index", "photos", *flags)[0] == 0
    remote, local = (ranking(nk.load(name), pictures["right"]) for name in ("remote", "index"))
    assert remote == local


def test_indexing_survives_a_killed_worker(client, library, pictures):
    alive = [min(client.run(os.getpid).values())]

    def kill_one(label, done, total):
        if alive:
            os.kill(alive.pop(), signal.SIGKILL)

    with connect(client.scheduler.address) as executor:
        index = nk.PhotoIndex.build(library / "photos", executor=executor, progress=kill_one)
    assert not alive
    assert ranking(index, pictures["right"]) == ranking(
        nk.load(library / "index"), pictures["right"]
    )
