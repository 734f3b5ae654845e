import numpy as np
import pytest

import nearkin as nk
from nearkin.testing.mrf_solvers import all_energies

RAIN = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.2 0.8\n\n6\n0.5 0.5 0\n0.1 0.2 0.7\n"
JOINT = [[0.1, 0.1, 0], [0.08, 0.16, 0.56]]


def read(tmp_path, text, evidence=None):
    (tmp_path / "m.uai").write_bytes(text.encode())
    if evidence is not None:
        (tmp_path / "m.evid").write_text(evidence)
    return nk.MRF.read(tmp_path / "m.uai", None if evidence is None else tmp_path / "m.evid")


@pytest.mark.parametrize(
    "text",
    [
        RAIN,
        "\ufeff" + RAIN.replace("\n", "\r\n"),
        RAIN.lower().replace(" ", "\t"),
        "The weather\n" + RAIN.replace("\n", " # a note\n"),
        RAIN.replace(" ", ", "),
    ],
)
def test_the_last_variable_changes_fastest_however_the_file_was_saved(tmp_path, text):
    assert np.allclose(np.exp(-all_energies(read(tmp_path, text))), JOINT)


@pytest.mark.parametrize("evidence", ["1 1 0", "1\n1 1 0\n"])
def test_evidence_comes_with_or_without_a_count_of_samples(tmp_path, evidence):
    result = nk.infer(read(tmp_path, RAIN, evidence), marginals=True)
    assert np.allclose(result.marginals[0, :2], [10 / 18, 8 / 18])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a UAI model"),
        (RAIN[:-5], "cut short"),
        (RAIN + "7", "goes on after"),
        (RAIN.replace("0.7", "-0.7"), "0 or more"),
        (RAIN.replace("0.7", "nan"), "0 or more"),
        (RAIN.replace("2 0 1", "2 0 2"), "scope of table 1"),
        (RAIN.replace("\n6\n", "\n5\n"), "its scope needs 6"),
        ("MARKOV\n999999999999\n2", "cut short"),
    ],
)
def test_a_damaged_file_is_explained(tmp_path, text, message):
    with pytest.raises(nk.FormatError, match=message):
        read(tmp_path, text)


def test_a_saved_model_has_the_same_energies(tmp_path):
    rng = np.random.default_rng(0)
    unary = [[0, 2000.0], [-900, 1, np.inf], [3, 4]]
    triple = ([2, 0, 1], rng.normal(size=(2, 2, 3)))
    model = nk.MRF(unary, [[1, 0]], nk.Truncated(2), factors=[triple], evidence={2: 1})
    model.save(tmp_path / "m.uai", tmp_path / "m.evid")
    again = nk.MRF.read(tmp_path / "m.uai", tmp_path / "m.evid")
    assert np.allclose(all_energies(again), all_energies(model))
    assert again.evidence.tolist() == [[2, 1]]
    with pytest.raises(nk.InputError, match="no Bayesian network"):
        model.save(tmp_path / "m.uai", network="BAYES")


def test_a_bayesian_network_is_saved_as_one(tmp_path):
    read(tmp_path, RAIN).save(tmp_path / "again.uai", network="BAYES")
    assert (tmp_path / "again.uai").read_text().startswith("BAYES")
    assert np.allclose(np.exp(-all_energies(nk.MRF.read(tmp_path / "again.uai"))), JOINT)


def test_a_size_that_no_table_backs_is_refused_before_it_is_allocated(tmp_path):
    (tmp_path / "claim.uai").write_text("MARKOV 1 200000000 0")
    with pytest.raises(nk.TooLargeError, match="200,000,000 values"):
        nk.MRF.read(tmp_path / "claim.uai")
