"""MRF inference.

The Middlebury energies are those of Szeliski et al. (ECCV 2006), and each time runs from arrays of
costs to labels. The peer is gco-wrapper, run until it converges: alpha-expansion, or swap on venus,
whose costs are no metric. Both labellings are scored by one function.

Fast and dense messages run on complete graphs in which a random tenth of the pairs of labels is
compatible, with costs from 0 to 1; other pairs cost 1, or infinity under hard truncation. Both are
vectorised, in float64, and stop by themselves. The dense GBP product is also blocked for registers.
Memory is the peak that a call allocates: for dense messages, that includes the tables.
GBP's gain is limited by reading and writing its L x L tables, which both forms must do, and under
dual updates by flat beliefs, which leave few labels that a bound can rule out.

The optima of `uai` were proved by toulbar2, and the times include reading the files. Marginals are
compared with the exact ones by the mean over ten models of the largest error.
"""

import itertools
import json
import tracemalloc
from functools import partial

import numpy as np

import nearkin as nk
from benchmarks import middlebury
from benchmarks.harness import US, Row, data, duration, race, speed_row, threads

PEERS = ["gco-wrapper"]


def _gco(name, unary, across, down):
    import gco

    table = middlebury.SCENES[name].smoothness.dense(unary.shape[2])[0].astype(np.int32)
    algorithm = "swap" if name == "venus" else "expansion"
    labels = gco.cut_grid_graph(unary, table, down, across, n_iter=-1, algorithm=algorithm)
    return labels.reshape(unary.shape[:2])


def _infer(name, *arrays):
    return nk.infer(middlebury.model(name, *arrays))


def bench_middlebury():
    for name, floor, slack in (("tsukuba", 10, 1), ("venus", 10, 1), ("teddy", 5, 1.003)):
        arrays = middlebury.arrays(data("middlebury_mrf"), name)
        timings = race({US: partial(_infer, name, *arrays)}, rounds=3)
        timings |= race({"gco": partial(_gco, name, *arrays)}, rounds=1, warm_up=False)
        ours, theirs = (
            timings[US].result,
            middlebury.model(name, *arrays).energy(timings["gco"].result),
        )
        quality = f"energy {ours.energy:,.0f} against {theirs:,.0f}; bound {ours.bound:,.0f}"
        yield speed_row(f"`infer`, {name}", timings, floor, quality, ours.energy <= slack * theirs)


def _complete(sites, labels, constant):
    rng = np.random.default_rng(1)
    edges = np.array(list(itertools.combinations(range(sites), 2)))
    listed = rng.random((len(edges), labels, labels), np.float32) < 0.1
    listed[np.arange(len(edges)), *rng.permutation(labels)[edges].T] = True  # A feasible labelling.
    costs = nk.RobustTruncated(np.argwhere(listed), rng.random(listed.sum()), constant)
    return nk.MRF(rng.random((sites, labels)), edges, costs)


def _peak(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _against_dense(work, model, floor, least_saving=None, **options):
    forms = {US: "efficient", "dense": "dense"}
    calls = {name: partial(nk.infer, model, messages=m, **options) for name, m in forms.items()}
    timings = race(calls, rounds=3)
    fast, dense = (timing.result for timing in timings.values())
    same = np.array_equal(fast.labels, dense.labels)
    quality = "the same labels" if same else f"energy {fast.energy:.4f} against {dense.energy:.4f}"
    yield speed_row(work, timings, floor, quality, same)
    if least_saving:
        ours, theirs = map(_peak, calls.values())
        lists = (
            sum(getattr(model.pairwise, n).nbytes for n in ("costs", "partners", "starts")) / 1e6
        )
        measured = f"**1/{theirs / ours:.0f}** of dense ({ours:.2f} MB against {theirs:.1f} MB)"
        quality = f"1/{theirs / (ours + lists):.1f} with the input's {lists:.2f} MB on our side"
        met = theirs / ours >= least_saving
        yield Row(f"{work}, memory", measured, quality, f"1/{least_saving}", met)


def bench_lbp():
    yield from _against_dense(
        "`lbp`, 20 sites, 400 labels", _complete(20, 400, 1), 5, 5, method="lbp"
    )


def bench_gbp():
    for updates in ("parent-to-child", "dual"):
        work = f"`gbp`, {updates}, 8 sites, 100 labels"
        yield from _against_dense(work, _complete(8, 100, 1), 3, method="gbp", updates=updates)
    work = "`gbp`, hard truncation"
    yield from _against_dense(work, _complete(8, 100, np.inf), None, 50, method="gbp")


def _solve_file(path):
    return nk.infer(nk.MRF.read(path, f"{path}.evid"))


def bench_uai():
    known = json.loads(data("uai", "map_reference.json").read_text())
    timings = race({name: partial(_solve_file, data("uai", name)) for name in known}, rounds=1)
    results = {name: timing.result for name, timing in timings.items()}
    found = sum(abs(results[name].energy - known[name]["neg_ln_p"]) < 1e-5 for name in known)
    proved = sum(result.bound == result.energy for result in results.values())
    seconds = [timing.seconds for timing in timings.values()]
    yield Row(
        "`infer`, the 11 models of `uai`",
        f"**{found}** optima; the slowest {duration(max(seconds))}, "
        f"the median {duration(np.median(seconds))}",
        f"{proved} proved by its own bound",
        "9, none over 2 s",
        found >= 9 and max(seconds) <= 2,
    )


def bench_marginals():
    rng = np.random.default_rng(1)
    graphs = {
        "6 x 6 grids": nk.MRF.grid(np.zeros((6, 6, 1)), nk.Potts()).edges,
        "strips of 20 triangles": [(i, j) for j in range(22) for i in range(max(j - 2, 0), j)],
        "complete graphs of 6 sites": list(itertools.combinations(range(6), 2)),
    }
    for name, edges in graphs.items():
        errors = []
        for _ in range(10):
            unary = rng.normal(0, 0.5, (np.max(edges) + 1, 3))
            model = nk.MRF(unary, edges, rng.normal(0, 0.7, (len(edges), 3, 3)))
            with threads(1):
                exact, *found = (
                    nk.infer(model, marginals=True, method=m).marginals
                    for m in ("exact", "gbp", "lbp")
                )
            errors.append([abs(marginals - exact).max() for marginals in found])
        gbp, lbp = np.mean(errors, axis=0)
        measured = f"error **{gbp:.2g}** against {lbp:.2g} for `lbp`"
        yield Row(f"`gbp` marginals, {name}", measured, "", "nearer", bool(gbp < lbp))
