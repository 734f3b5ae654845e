import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nearkin as nk

EXAMPLES = Path(__file__).parents[3] / "examples" / "pipelines"


@pytest.fixture
def saved(tmp_path):
    nk.MRF([[0, 5], [2, 1, 9], [0, 5]], [[0, 1], [1, 2]], nk.Potts(1)).save(tmp_path / "m.uai")
    return tmp_path / "m.uai"


def test_auto_is_exact_only_where_that_is_cheap():
    rng = np.random.default_rng(0)
    chain, small, large = (
        nk.MRF.grid(rng.random((*shape, 4)), nk.Potts(0.3))
        for shape in [(1, 9000), (40, 4), (40, 40)]
    )
    assert [nk.infer(model).method for model in (chain, small, large)] == ["exact", "exact", "trws"]
    assert nk.infer(large, marginals=True).method == "lbp"
    with pytest.raises(nk.TooLargeError, match="too wide"):
        nk.infer(large, method="exact")


def test_the_competitions_models_reach_their_proved_optima(data):
    for name, known in json.loads((data / "uai" / "map_reference.json").read_text()).items():
        model = nk.MRF.read(data / "uai" / name, data / "uai" / f"{name}.evid")
        assert nk.infer(model).energy == pytest.approx(known["neg_ln_p"], abs=1e-5), name


def test_the_command_prints_and_writes_the_labels(cli, saved, tmp_path):
    (tmp_path / "e").write_text("1 2 1")
    status, out, _ = cli(
        "infer", saved, "--evidence", tmp_path / "e", "--out", tmp_path / "o", "--json"
    )
    report = json.loads(out)
    assert (status, report["optimal"], report["labels"]) == (0, True, [0, 1, 1])
    assert (tmp_path / "o").read_text() == "MPE\n3 0 1 1\n"


def test_the_command_writes_marginals(cli, saved, tmp_path):
    arguments = "--marginals", "--method", "lbp", "--damping", "0.1", "--out", tmp_path / "o"
    assert cli("infer", saved, *arguments)[0] == 0
    title, sites, count, *numbers = (tmp_path / "o").read_text().split()
    assert (title, sites, count, len(numbers)) == ("MAR", "3", "2", 9)
    wanted = nk.infer(nk.MRF.read(saved), marginals=True).marginals[0, :2]
    assert np.allclose(np.array(numbers[:2], float), wanted)


def test_the_command_never_overwrites_its_model(cli, saved):
    status, _, error = cli("infer", saved, "--out", saved)
    assert status and "is an input" in error


def test_the_example_pipelines_run(cli, saved, tmp_path):
    assert cli("run", EXAMPLES / "infer.toml", f"model={saved}", "--out", tmp_path)[0] == 0
    assert (tmp_path / "labels.mpe").read_text() == "MPE\n3 0 0 0\n"
    assert json.loads((tmp_path / "result.json").read_text())["energy"] == pytest.approx(2)
    costs = np.tile([0.0, 1], (20, 20, 1))
    costs[5, 5], costs[10:] = (1, 0), (1, 0)
    np.save(tmp_path / "costs.npy", costs)
    given = f"costs={tmp_path / 'costs.npy'}"
    assert cli("run", EXAMPLES / "label_grid.toml", given, "--out", tmp_path)[0] == 0
    assert np.load(tmp_path / "labels.npy").sum() == 200


def test_choosing_a_solver_imports_no_other():
    script = """
import sys, numpy as np, nearkin as nk
nk.infer(nk.MRF.grid(np.zeros((60, 60, 2)), nk.Potts(1)), marginals=True, iterations=1)
print(*(name for name in sys.modules if name.endswith((".solver", ".planning"))))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["nearkin_plugins.lbp.solver"]
