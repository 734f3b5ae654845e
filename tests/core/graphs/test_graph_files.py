import numpy as np
import pytest

import nearkin as nk

DD = "p 2 3 3 1\na 0 0 2 -1.5\na 2 1 0 1e-1\na 1 0 0 -1\ne 2 0 -2\n"
QAP = "2\n\n0 2\n1 0\n\n0 3\n5 0\n"
VARIANTS = {
    "plain": lambda text: text,
    "mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas": lambda text: text.replace(" ", ", "),
    "comments": lambda text: "# made up\n" + text.replace("\n", " # note\n\n"),
    "capitals": str.upper,
    "title": lambda text: "A small problem\n" + text,
    "no last line end": str.rstrip,
}


def read(folder, name, text, **options):
    (folder / name).write_bytes(text.encode())
    return nk.GraphProblem.read(folder / name, **options)


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_are_read_as_people_save_them(variant, tmp_path):
    problem = read(tmp_path, "small.dd", VARIANTS[variant](DD))
    assert (problem.sense, problem.objective([2, 0]), problem.objective([0, -1])) == (
        "min",
        -3.4,
        -1,
    )
    assert read(tmp_path, "small.dat", VARIANTS[variant](QAP)).objective([1, 0]) == 13


def test_a_multi_graph_file_needs_its_pair(tmp_path):
    text = f"gm 0 1\n{DD}gm 0 2\n{DD.replace('-1.5', '-7')}"
    assert read(tmp_path, "many.dd", text, pair=(0, 2)).objective([2, -1]) == -7
    with pytest.raises(nk.InputError, match=r"\(0, 1\), \(0, 2\)"):
        read(tmp_path, "many.dd", text)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.dd", "", "no line"),
        ("a.dd", DD[:-9] + "c cut short", "3 and 0"),
        ("a.dd", DD.replace("a 1 0 0", "a 1 0 3"), "0 to 2"),
        ("a.dd", DD.replace("a 1 0 0", "a 1 0 2"), "twice"),
        ("a.dd", DD.replace("a 1 0 0", "a 0 0 0"), "more than one"),
        ("a.dd", DD.replace("-1.5", "nan"), "line 2"),
        ("a.dd", DD.replace("e 2 0", "e 9 0"), "in place of 9"),
        ("a.dd", DD.replace("3 3 1", "3 3 99999999999"), "too short"),
        ("a.dd", DD.replace("p 2", "p 99999999999"), "limit"),
        ("a.dat", QAP[:-3], "7 numbers"),
        ("a.dat", "99999999\n1 2 3", "wanted two"),
        ("a.dat", QAP.replace("5", "five"), "five"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(name, text, words, tmp_path):
    with pytest.raises(nk.Error, match=words):
        read(tmp_path, name, text)


@pytest.mark.parametrize("name", ["bur26a", "chr12a", "lipa20b", "tai12b"])
def test_qaplib_solutions_have_their_published_values(name, data):
    numbers = np.array((data / "qaplib" / f"{name}.sln").read_text().split(), int)
    problem = nk.GraphProblem.read(data / "qaplib" / f"{name}.dat")
    assert problem.objective(numbers[2:] - 1) == numbers[1]
