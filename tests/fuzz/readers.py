"""Each of our readers, with sound files to damage.

A reader is given a file, and uses what it read as a user would. It may refuse with a nearkin
error. Any other exception, a crash or a hang is a fault.
"""

import contextlib
import struct
from pathlib import Path

import numpy as np

import nearkin as nk
from nearkin.io.vectors import read_vectors
from tests.fuzz import objects

ROOT = Path(__file__).parents[2]
# A damaged header may honestly describe a large problem, which is slow to solve and no fault.
SMALL = 2000

MARKOV = b"""MARKOV
4
2 2 3 2
4
1 0
2 0 1
2 1 2
3 0 2 3
2 0.4 0.6
4 0.1 0.9 0 0.5
6 1 2 3 4 5e-1 6
12 1 2 3 4 5 6 7 8 9 1 2 0
"""
BAYES = b"BAYES\n2\n2 2\n2\n1 0\n2 0 1\n\n2\n0.3 0.7\n\n4\n0.1 0.9\n0.8 0.2\n"
DD = b"""c two graphs
p 2 3 4 2
a 0 0 0 -1.5
a 1 0 2 0.25
a 2 1 1 -2
a 3 1 2 1e-1
e 0 2 -3
e 1 2 0.5
i0 0 1.5 2.5
n0 0 1
"""
QAPLIB = b"3\n\n0 1 2\n1 0 3\n2 3 0\n\n0 5 6\n5 0 -7\n6 7.5 0\n"
FVECS = b"".join(struct.pack("<i3f", 3, row, 1, -2.5) for row in range(4))
FLO = struct.pack("<4sii12f", b"PIEH", 3, 2, *range(11), 1e10)


def uai(path):
    # What follows a bar is the evidence.
    model, bar, evidence = path.read_bytes().partition(b"|")
    path.write_bytes(model)
    path.with_suffix(".evid").write_bytes(evidence)
    mrf = nk.MRF.read(path, path.with_suffix(".evid") if bar else None)
    if mrf.unary.size < SMALL:
        nk.infer(mrf, threads=1)
        nk.infer(mrf, method="lbp", iterations=2, marginals=True, threads=1)


def graphs(path):
    problem = nk.GraphProblem.read(path)
    if problem.n_a + problem.n_b < SMALL:
        nk.match_graphs(problem, threads=1, time_limit=0.002)


def vectors(path):
    rows = read_vectors(path)
    nk.build_index(rows, threads=1).search(rows[:2], k=2, threads=1)


def flo(path):
    nk.Field.read(path).draw()


def pipeline(path):
    nk.Pipeline.read(path)


#: For each format: its suffix, its reader, and sound files.
READERS = {
    "saved": (".script", objects.read, objects.SCRIPTS),
    "uai": (".uai", uai, [MARKOV, BAYES, MARKOV + b"|2 0 1 2 2\n", BAYES + b"|1\n1 1 0\n"]),
    "dd": (".dd", graphs, [DD, b"gm 0 1\n" + DD]),
    "qaplib": (".dat", graphs, [QAPLIB]),
    "fvecs": (".fvecs", vectors, [FVECS]),
    "flo": (".flo", flo, [FLO]),
    "pipeline": (
        ".toml",
        pipeline,
        [path.read_bytes() for path in sorted(ROOT.glob("examples/pipelines/*.toml"))],
    ),
}


def read(name, contents, folder):
    suffix, reader, _ = READERS[name]
    path = folder / f"file{suffix}"
    path.write_bytes(contents)
    with np.errstate(all="ignore"):
        reader(path)


def survive(name, contents, folder):
    with contextlib.suppress(nk.InputError):
        read(name, contents, folder)
