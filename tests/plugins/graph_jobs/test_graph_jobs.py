import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import nearkin as nk
from benchmarks.graph_problems import jittered
from examples.align_clouds import align

PIPELINE = Path(__file__).parents[3] / "examples" / "pipelines" / "match_graphs.toml"
A, B, TRUTH = jittered(12, jitter=0)


@pytest.fixture
def files(tmp_path):
    np.savetxt(tmp_path / "a.csv", A, delimiter=",", header="x,y", comments="")
    np.save(tmp_path / "b.npy", B)
    return tmp_path / "a.csv", tmp_path / "b.npy"


def test_the_command_matches_points_and_writes_each_format(cli, files, tmp_path):
    outputs = [word for name in ("o.png", "o.npy", "o.json") for word in ("--out", tmp_path / name)]
    status, out, _ = cli(
        "match-graphs", *files, "--method", "rrwm", "--beta", 20, "--json", *outputs
    )
    assert (status, json.loads(out)["targets"]) == (0, TRUTH.tolist())
    np.testing.assert_array_equal(np.load(tmp_path / "o.npy"), TRUTH)
    assert min(json.loads((tmp_path / "o.json").read_text())["confidence"]) > 0.99
    assert len(Image.open(tmp_path / "o.png").getcolors(10**6)) > 12


def test_the_command_takes_adjacency_matrices_and_problem_files(cli, tmp_path):
    np.savetxt(a := tmp_path / "a.txt", cdist(A, A))
    np.savetxt(b := tmp_path / "b.txt", cdist(B, B))
    out = cli("match-graphs", a, b, "--adjacency", "--json")[1]
    assert json.loads(out)["targets"] == TRUTH.tolist()
    (qap := tmp_path / "q.dat").write_text("2\n0 2\n1 0\n0 3\n5 0\n")
    assert json.loads(cli("match-graphs", qap, "--json")[1])["objective"] == 11
    status, _, err = cli("match-graphs", qap, "--scale", 2)
    assert status
    assert "--scale does not apply" in err


def test_the_command_keeps_its_inputs(cli, files):
    assert cli("match-graphs", *files, "--out", files[1])[0]
    np.testing.assert_array_equal(np.load(files[1]), B)


def test_the_example_pipeline_runs(cli, files, tmp_path):
    assert cli("run", PIPELINE, f"left={files[0]}", f"right={files[1]}", "--out", tmp_path)[0] == 0
    assert json.loads((tmp_path / "assignment.json").read_text())["targets"] == TRUTH.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n3 4.5",
        "\ufeffX;Y\r\n1;2\r\n\r\n3;4.5\r\n",
        "My points\n# in pixels\n1\t2\n3\t4.5\n",
        "1 2 # first\n3 4.5 # second\n",
        "Frame 7\n1,2\n3,4.5\n",
        ",x,y\n0,1,2\n1,3,4.5\n",
        "id,y,x\n7,2,1\n8,4.5,3\n",
        "x,y,name\n1,2,nose\n3,4.5,chin\n",
    ],
)
def test_tables_are_read_as_people_save_them(text, tmp_path):
    (path := tmp_path / "points.csv").write_bytes(text.encode())
    assert nk.read_points(path).tolist() == [[1, 2], [3, 4.5]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 2\n3\n", "line 2"),
        ("1,5;2,5\n3;4\n", "line 1"),
        ("1 2\n3 nan", "nan"),
        ("1 2 3 4", "shape"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(text, words, tmp_path):
    (path := tmp_path / "points.csv").write_text(text)
    with pytest.raises(nk.Error, match=words):
        nk.read_points(path)


@pytest.mark.parametrize("seed", range(2))
def test_the_bunny_scans_are_aligned_from_any_pose(seed, data):
    a, b = (np.load(data / "points" / f"bunny_scan{angle}.npy") for angle in ("000", "045"))
    a = Rotation.from_quat(np.random.default_rng(seed).normal(size=4)).apply(a) + 3
    matrix = align(a, b)
    gaps = nk.build_index(b).search(a[::10] @ matrix[:3, :3].T + matrix[:3, 3], k=1).distances
    assert np.mean(gaps < 1e-3) > 0.85


@pytest.mark.parametrize("text", ["x,y\nn/a,2\n3,4\n", "1,#REF\n3,4\n5,6\n", "1,?\n3,4\n", ""])
def test_a_spoilt_first_row_is_not_taken_for_a_header(tmp_path, text):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(nk.FormatError):
        nk.read_points(tmp_path / "points.csv")
