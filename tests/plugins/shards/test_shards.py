import json

import numpy as np
import pytest

import nearkin as nk

VECTORS = np.random.default_rng(0).integers(0, 4, (500, 8), np.uint8)


@pytest.mark.parametrize(("shards", "k"), [(1, 5), (7, 5), (7, 600)])
def test_shards_answer_as_one_index_does_ties_included(tmp_path, shards, k):
    nk.ShardedIndex.build(VECTORS, tmp_path, shards)
    found, wanted = (
        nk.load(tmp_path).search(VECTORS[:30], k),
        nk.build_index(VECTORS).search(VECTORS[:30], k),
    )
    np.testing.assert_array_equal(found.indices, wanted.indices)
    np.testing.assert_array_equal(found.distances, wanted.distances)


def test_a_new_build_replaces_the_shards_only_once_it_is_whole(tmp_path):
    (tmp_path / "notes.txt").touch()
    nk.ShardedIndex.build(VECTORS, tmp_path, 4).search(VECTORS[0])
    broken = VECTORS.astype(float)
    broken[499, 0] = np.nan
    with pytest.raises(nk.InputError, match="starts at row 250"):
        nk.ShardedIndex.build(broken, tmp_path, 2)
    assert len(list(tmp_path.glob("shard-*"))) == 4
    assert len(nk.load(tmp_path).search(VECTORS[0]).indices[0]) == 10
    index = nk.ShardedIndex.build(VECTORS[:9], tmp_path, 2)
    assert index.search(VECTORS[0]).indices[0, -1] == -1
    assert set(tmp_path.iterdir()) == {
        *index.paths,
        tmp_path / "notes.txt",
        tmp_path / "manifest.nk",
    }


def test_a_lost_or_damaged_shard_is_an_error(tmp_path):
    index = nk.ShardedIndex.build(VECTORS, tmp_path, 3)
    index.paths[1].write_bytes(b"damaged")
    with pytest.raises(nk.FormatError, match="damaged"):
        index.search(VECTORS[0])
    index.paths[1].unlink()
    with pytest.raises(nk.FormatError, match="is missing"):
        nk.load(tmp_path)


def test_the_commands_build_and_search(tmp_path, cli):
    np.save(file := tmp_path / "v.npy", np.arange(40.0)[:, None])
    assert cli("shards", "build", file, "--out", tmp_path / "s", "--shards", 3)[0] == 0
    report = json.loads(cli("shards", "search", tmp_path / "s", file, "--k", 1, "--json")[1])
    assert report["indices"] == [[row] for row in range(40)]
    refused = cli("shards", "search", tmp_path / "s", file, "--out", tmp_path / "ids.fvecs")
    assert "must end in .npy or .ivecs" in refused[2]
