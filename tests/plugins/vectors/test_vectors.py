import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nearkin as nk
from nearkin.io.vectors import write_vectors
from nearkin.testing.neighbors import true_distances

BASE, QUERIES = np.split(np.random.default_rng(0).integers(0, 99, (1230, 12), np.uint8), [1200])
DISTANCES = true_distances(QUERIES, BASE, "l2")
TRUTH = np.argsort(DISTANCES, kind="stable")[:, :10]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for suffix in (".npy", ".fvecs", ".bvecs", ".ivecs"):
        write_vectors(f"base{suffix}", BASE)
    np.save("queries.npy", QUERIES)


@pytest.fixture
def index_command(cli):
    def run(words):
        status, out, error = cli("index", *words.split(), "--json")
        return error if status else json.loads(out)

    return run


@pytest.mark.parametrize("suffix", [".npy", ".fvecs", ".bvecs", ".ivecs"])
def test_each_format_is_indexed_and_searched(index_command, suffix):
    assert index_command(f"info base{suffix}")["vectors"] == 1200
    built = index_command(f"build base{suffix} --out base.nk")
    assert built == {"out": "base.nk", **index_command("info base.nk")}
    assert index_command("search base.nk queries.npy")["indices"] == TRUTH.tolist()
    index_command("search base.nk queries.npy --k 3 --out found.ivecs --distances far.fvecs")
    assert np.array_equal(nk.read_vectors("found.ivecs"), TRUTH[:, :3])
    assert np.allclose(nk.read_vectors("far.fvecs"), np.sort(DISTANCES)[:, :3])


def test_ids_and_a_subset_come_from_files(index_command):
    np.save("ids.npy", np.arange(1200) + 10**12)
    np.save("allowed.npy", [10**12 + 5])
    index_command("build base.npy --out base.nk --ids ids.npy")
    found = index_command("search base.nk queries.npy --k 2 --allowed allowed.npy")
    assert found["indices"] == [[10**12 + 5, -1]] * 30
    assert "fit int32" in index_command("search base.nk queries.npy --out found.ivecs")
    assert not Path("found.ivecs").exists()


def test_search_keeps_the_tuned_settings_unless_told(index_command):
    built = index_command("build base.bvecs --out base.nk --method ivfpq --lists 60 --recall 0.8")
    assert built["searcher"]["probes"] > 1
    index = nk.load("base.nk")
    for flags, options in (("", {}), ("--searcher.probes 1", {"probes": 1})):
        found = index_command(f"search base.nk queries.npy {flags}")["indices"]
        assert found == index.search(QUERIES, **options).indices.tolist()
    assert found != index.search(QUERIES).indices.tolist()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("build base.npy --out base.npy", "is an input"),
        ("build base.npy --out queries.npy", "end it in .nk"),
        ("build nothing.npy --out a.nk", "does not exist"),
        ("search base.npy queries.npy", "not a saved object"),
        ("search a.nk queries.npy --out queries.npy", "is an input"),
        ("search a.nk queries.npy --out found.fvecs", "must end in .npy or .ivecs"),
        ("search a.nk queries.npy --out a.npy --distances a.npy", "name one file"),
        ("compare base.npy --out curves.txt", "must be a picture"),
        ("compare base.npy --method ifv", "did you mean 'ivf'"),
        ("compare base.npy --method pq --metric l1", "declines"),
    ],
)
def test_a_mistake_is_named(index_command, words, message):
    assert message in index_command(words)
    assert np.array_equal(np.load("queries.npy"), QUERIES)


def test_compare_covers_every_builder(index_command):
    report = index_command("compare base.npy --metric l1 --out curves.png --out curves.json")
    measured = {point["method"] for point in report["points"]}
    assert measured | {*report["skipped"]} >= {*nk.registry.current().entries("index_builders")}
    assert "exact" in measured and "declines" in report["skipped"]["pq"]
    assert Image.open("curves.png").width > 800
    assert json.loads(Path("curves.json").read_text())["points"] == report["points"]


def test_compare_reports_the_true_recall_and_size():
    choice = {"method": "ivfpq", "code_bytes": 3}
    result = nk.compare_indexes(BASE, QUERIES, methods=[choice], batch_size=7)
    index = nk.build_index(BASE, method=choice)
    assert len(result.points) > 3
    for point in result.points:
        rows = index.search(QUERIES, **point.settings).indices
        hits = np.take_along_axis(DISTANCES, rows, 1) <= np.sort(DISTANCES)[:, 9:10]
        assert point.recall == pytest.approx(hits.mean(), abs=0.005)
        assert point.bytes_per_vector == pytest.approx(index.nbytes / 1200, abs=0.1)


def test_the_example_pipeline_runs(cli):
    example = Path(__file__).parents[3] / "examples/pipelines/search.toml"
    assert cli("run", example, "base=base.bvecs", "queries=queries.npy", "--out", "out")[0] == 0
    assert np.array_equal(np.load("out/indices.npy"), TRUTH)
    assert len(nk.load("out/index.nk")) == 1200


def test_steps_leave_the_index_that_they_share_alone():
    Path("steps.toml").write_text("""
        [steps]
        index = { use = "build_index", vectors = "base.npy", method = "ivf" }
        tuned = { use = "tune_index", from = { index = "index" }, recall = 1 }
        more = { use = "add_vectors", from = { index = "tuned" }, vectors = "queries.npy" }
        fewer = { use = "remove_vectors", from = { index = "more" }, ids = [1200] }
        near = { use = "search_radius", from = { index = "fewer" }, queries = "queries.npy", radius = 0 }
        rough = { use = "search_index", from = { index = "index" }, queries = "queries.npy", probes = 1 }
    """)  # noqa: E501
    run = nk.Pipeline.read("steps.toml").run()
    assert [len(run[name]) for name in ("tuned", "more", "fewer")] == [1200, 1230, 1229]
    assert run["near"].indices.tolist() == list(range(1201, 1230))
    assert np.array_equal(run["rough"], run["index"].search(QUERIES, probes=1))
