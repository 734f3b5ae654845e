"""A two-worker Dask cluster on this machine gives what a local run gives, even if a worker dies."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from PIL import Image

import nearkin as nk
from nearkin.cluster import connect

PIPELINE = Path(__file__).parents[1] / "examples/pipelines/match_folder.toml"


@pytest.fixture(scope="module")
def client():
    quiet = {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        Client(cluster, set_as_default=False) as joined,
    ):
        yield joined


@pytest.fixture(scope="module")
def folder(tmp_path_factory, photos):
    path, photo = tmp_path_factory.mktemp("photos"), Image.open(photos / "motorcycle_left.png")
    for shift in range(12):
        photo.crop((200 + 9 * shift, 100, 400 + 9 * shift, 260)).save(path / f"{shift:02}.png")
    (path / "broken.jpg").write_text("not a photo")
    return path


def killer(client, label):
    """Return a progress callback that kills one worker after the first item, and its victims."""
    client.wait_for_workers(2)
    victim, killed = min(client.run(os.getpid).values()), []

    def progress(its_label, done, total):
        if its_label == label and not killed:
            os.kill(victim, signal.SIGKILL)
            killed.append(victim)

    return progress, killed


def test_a_pipeline_survives_a_killed_worker(client, folder):
    pipeline = nk.Pipeline.read(PIPELINE)
    local = pipeline.run(folder=folder)
    progress, killed = killer(client, "features")
    with connect(client.scheduler.address) as executor:
        remote = pipeline.run(folder=folder, executor=executor, progress=progress)
    assert killed
    assert remote.failures == local.failures != []
    assert remote["matches"].names == local["matches"].names
    for theirs, ours in zip(remote["matches"], local["matches"]):
        np.testing.assert_array_equal(theirs.matrix, ours.matrix)


def test_shards_survive_a_killed_worker(client, tmp_path):
    vectors = np.random.default_rng(0).random((4000, 16), np.float32)
    np.save(tmp_path / "v.npy", vectors)
    with connect(client.scheduler.address) as executor:
        index = nk.ShardedIndex.build(tmp_path / "v.npy", tmp_path / "s", 24, executor=executor)
        progress, killed = killer(client, "shards")
        found = index.search(vectors, 3, executor=executor, progress=progress)
    assert killed
    np.testing.assert_array_equal(found.indices, nk.build_index(vectors).search(vectors, 3).indices)


def test_the_command_joins_a_scheduler_with_relative_paths(
    client, folder, tmp_path, cli, monkeypatch
):
    monkeypatch.chdir(folder.parent)
    flags = "--out", tmp_path, "--scheduler", client.scheduler.address
    status, _, messages = cli("run", PIPELINE, f"folder={folder.name}", *flags)
    assert (status, messages.count("skipped"), len(list(tmp_path.glob("matches/*")))) == (0, 1, 21)
