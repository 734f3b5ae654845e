"""Graph matching.

One thread, and nearkin's times include building the problem. pygmtools runs its NumPy back end in
float32, from the same points. Memory beside it is the peak of what each call allocates; for the
large problems it is the whole process's. CMU house uses every pair of frames 10, 20, ... 100 apart;
`scale=50` poses the plain objective, while the defaults also name outliers and rematch by a warp.
Cars have 10 random points of clutter on each side. pylibmgm runs fusion moves at its defaults; on
cars its time leaves out building the model, and on .dd files both read the file. On QAPLIB each
instance's `time_limit` is the time of SciPy's FAQ with 10 random starts, and the gap is to the best
known value. The subgraph pairs lie in the unit square, with a jitter of 0.0215 and the default
scale. GBP's lead is bounded by the model, whose best labelling is not always the true one. `verify`
has a fixed cost of about 55 µs in Python, for its input checks, the choice of method and a test
against chance, which OpenCV does not make. pylibmgm is not repeatable, so the counts of better and
worse vary.
"""

import functools
import itertools
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import nearkin as nk
from benchmarks import graph_problems as problems
from benchmarks.graph_problems import accuracy, pygmtools_rrwm
from benchmarks.harness import (
    US,
    Row,
    Timing,
    data,
    duration,
    peak_memory,
    race,
    speed_row,
    threads_row,
)
from nearkin_plugins.bp import Bp
from nearkin_plugins.bp.field import field_of

PEERS = ["pygmtools", "pylibmgm", "opencv-contrib-python-headless"]
SIZES = [(count, edges) for edges in ("complete", "delaunay") for count in (30, 50, 90)]
SUBGRAPH_JITTER = 0.0215


def _match(a, b, method="auto", threads=1, **posing):
    context = nk.Context(threads=threads)
    problem = nk.GraphProblem.from_points(a, b, context=context, **posing)
    return nk.match_graphs(problem, method=method, context=context)


def _large(count, method):
    """Return the seconds and the accuracy: on a complete graph, or with 10 candidates each."""
    _match(*problems.jittered(30)[:2], method)
    a, b, truth = problems.jittered(count)
    lists = None
    if count > 1000:
        lists = np.column_stack([truth, np.random.default_rng(0).integers(count, size=(count, 9))])
    started = time.perf_counter()
    targets = _match(a, b, method, candidates=lists).targets
    return time.perf_counter() - started, accuracy(targets, truth)


def bench_rrwm():
    pygmtools_rrwm(*problems.jittered(10)[:2], "delaunay", 1)
    seconds = {}
    for count, edges in SIZES:
        a, b, truth = problems.jittered(count)
        ours = functools.partial(_match, a, b, "rrwm", edges=edges, scale=1)
        theirs = {"pygmtools": functools.partial(pygmtools_rrwm, a, b, edges, 1)}
        timings = race({US: ours}) | race(theirs, 3 if count < 90 else 1, warm_up=False)
        seconds[count, edges] = timings["pygmtools"].seconds
        right = accuracy(timings[US].result.targets, truth)
        peer = accuracy(timings["pygmtools"].result, truth)
        quality = f"{right:.0%} right against {peer:.0%}"
        yield speed_row(f"`rrwm`, {count} nodes, {edges}", timings, 20, quality, right >= peer)
    for count, work, factor in ((1000, "nodes, complete", 3), (5000, "points, 10 candidates", 1)):
        for method in ("rrwm", "anneal"):
            megabytes, (taken, right) = peak_memory(_large, count, method)
            share = taken / seconds[90, "complete"]
            yield Row(
                f"`{method}`, {count:,} {work}",
                f"{duration(taken)}, {share:.2f} of pygmtools' for 90 nodes; {megabytes:.0f} MB",
                f"{right:.1%} right",
                f"{factor}, and 1 GB",
                share <= factor and megabytes < 1000,
            )


def _allocated(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def bench_memory():
    for count, edges in (size for size in SIZES if size[0] >= 50):
        a, b, _ = problems.jittered(count)
        calls = functools.partial(_match, method="rrwm"), pygmtools_rrwm
        for call in calls:
            call(a[:20], b[:20], edges=edges, scale=1)
        ours, theirs = (_allocated(functools.partial(c, a, b, edges=edges, scale=1)) for c in calls)
        measured = (
            f"**1/{theirs / ours:.0f}** of pygmtools' ({ours:.2f} MB against {theirs:.0f} MB)"
        )
        work = f"`rrwm` memory, {count} nodes, {edges}"
        yield Row(work, measured, "", "1/20", theirs >= 20 * ours)


def bench_house():
    for kept, floor in ((30, 1.0), (25, 0.96), (20, 0.93)):
        pairs = list(problems.house(kept))
        for scale, method in itertools.product((None, 50), ("rrwm", "anneal")):
            right = np.mean(
                [accuracy(_match(a, b, method, scale=scale).targets, t) for a, b, t in pairs]
            )
            posing = f"`scale={scale}`" if scale else "defaults"
            work = f"`{method}`, CMU house, {kept} points against 30, {posing}"
            yield Row(work, f"{right:.2%} right", "", f"{floor:.0%}", bool(right >= floor))


def _fusion_row(work, cases):
    """Return the row for (our call, their call, the problem) triples."""
    import pylibmgm  # noqa: F401

    seconds, leads = [], []
    for ours, theirs, problem in cases:
        small = problem.size < 500
        timings = race({US: ours, "peer": theirs}, 5 if small else 1, warm_up=small)
        seconds.append([timing.seconds for timing in timings.values()])
        peer = problem.objective(timings["peer"].result.labeling())
        leads.append(problem.sign * (timings[US].result.objective - peer) / abs(peer))
    leads, (ours, theirs) = np.array(leads), np.transpose(seconds)
    better, worse = np.sum(leads > 1e-7), np.sum(leads < -1e-7)
    quality = f"objective {leads.mean():+.2%}: better on {better}, worse on {worse} of {len(leads)}"
    if len(leads) > 1:
        quality += f"; the least ratio is {np.min(theirs / ours):.1f}x"
    timings = {US: Timing(ours.mean(), None), "pylibmgm": Timing(theirs.mean(), None)}
    return speed_row(work, timings, 2, quality, not worse)


def _car_cases(step, **posing):
    from pylibmgm.solver import solve_gm

    for a, b, _ in list(problems.cars(10))[::step]:
        ours = functools.partial(_match, a, b, outliers=False, **posing)
        problem = nk.GraphProblem.from_points(a, b, outliers=False, **posing)
        yield ours, functools.partial(solve_gm, problems.fusion_model(problem)), problem


def bench_cars():
    _match(*problems.jittered(30)[:2], edges="delaunay")
    yield _fusion_row("Default, cars, Delaunay", _car_cases(1, edges="delaunay"))
    cases = _car_cases(1, edges="delaunay", angles=True)
    yield _fusion_row("Default, cars, Delaunay with angles", cases)
    yield _fusion_row("Default, cars, complete", _car_cases(4))


def _file_case(path):
    import pylibmgm

    return (
        lambda: nk.match_graphs(nk.GraphProblem.read(path)),
        lambda: pylibmgm.solver.solve_gm(pylibmgm.io.parse_dd_file_gm(path)),
        nk.GraphProblem.read(path),
    )


def bench_dd():
    _match(*problems.jittered(30)[:2])
    for name in ("opengm1", "libmpopt_qap_000"):
        yield _fusion_row(f"Default, `{name}.dd`", [_file_case(data("dd", f"{name}.dd"))])
    with tempfile.TemporaryDirectory() as folder:
        sections = data("dd", "hotel_4graphs_10nodes.dd").read_text().split("gm ")[1:]
        paths = [Path(folder, f"{number}.dd") for number in range(len(sections))]
        for path, section in zip(paths, sections):
            path.write_text(section.partition("\n")[2])
        yield _fusion_row("Default, the 10-node hotel pairs", map(_file_case, paths))


def bench_outliers():
    cars = list(problems.cars(10))
    rigid = [problems.cluttered(20, 10, 0.003, seed) for seed in range(30)]
    for work, pairs, posing in (
        ("cars, defaults", cars, {}),
        ("cars, Delaunay with angles", cars, {"edges": "delaunay", "angles": True}),
        ("20 points moved rigidly, 10 of clutter", rigid, {}),
        ("30 points bent, 5 of clutter", [problems.bent(30, 5, seed) for seed in range(30)], {}),
    ):
        targets = np.concatenate([_match(a, b, **posing).targets for a, b, _ in pairs])
        truth = np.concatenate([truth for _, _, truth in pairs])
        named = np.sum((targets < 0) & (truth < 0))
        measured = (
            f"precision {named / np.sum(targets < 0):.0%}, recall {named / np.sum(truth < 0):.0%}"
        )
        yield Row(f"Outliers, {work}", measured, f"{accuracy(targets, truth):.0%} of inliers right")


def _subgraph_figures(pairs, solver):
    """Return the share that is right, and the time and the message megabytes of a pair."""
    match = functools.partial(_match, method=Bp(solver), outliers=False)
    timing = race({US: lambda: [match(a, b) for a, b, _ in pairs]}, 1, warm_up=False)[US]
    right = np.mean([accuracy(r.targets, pair[2]) for r, pair in zip(timing.result, pairs)])
    posed = (nk.GraphProblem.from_points(a, b, outliers=False) for a, b, _ in pairs[:50])
    fields = (field_of(problem, Bp().cutoff, nk.Context()).mrf for problem in posed)
    megabytes = max(nk.infer(mrf, method=solver).message_bytes for mrf in fields) / 1e6
    return float(right), timing.seconds / len(pairs), megabytes


def bench_subgraphs():
    pairs = list(problems.subgraphs(1000, SUBGRAPH_JITTER))
    solvers = {
        "`lbp`": "lbp",
        "`lbp`, read from its beliefs": {"method": "lbp", "decode": "beliefs"},
        "`gbp`": "gbp",
    }
    figures = {name: _subgraph_figures(pairs, solver) for name, solver in solvers.items()}
    for name, (right, seconds, megabytes) in figures.items():
        goal = "78 to 80%", 0.78 <= right <= 0.8
        if name == "`gbp`":
            lead = right - figures["`lbp`"][0]
            goal = "8 points over `lbp`, in 3.5 MB", lead >= 0.08 and megabytes < 3.5
        cost = f"{duration(seconds)} a pair; {megabytes:.2f} MB of messages"
        yield Row(
            f"1,000 subgraphs, 7 of 28 points: `bp` on {name}", f"{right:.2%} right", cost, *goal
        )


def _faq(flows, distances):
    from scipy.optimize import quadratic_assignment

    options = {"P0": "randomized", "rng": np.random.default_rng(0)}
    return min(quadratic_assignment(flows, distances, options=options).fun for _ in range(10))


def _qap(flows, distances, seconds):
    return nk.match_graphs(nk.GraphProblem.from_qap(flows, distances), time_limit=seconds).objective


def bench_qaplib():
    found = []
    for _, flows, distances, best in problems.qaplib():
        once = {"rounds": 1, "warm_up": not found}
        faq = race({US: functools.partial(_faq, flows, distances)}, **once)[US]
        ours = race({US: functools.partial(_qap, flows, distances, faq.seconds)}, **once)[US]
        gaps = [(timing.result - best) / max(best, 1) for timing in (ours, faq)]
        found.append([len(flows), *gaps, ours.seconds, faq.seconds])
    table = np.array(found)
    for low, high in ((12, 100), (12, 30), (31, 100)):
        rows = (table[:, 0] >= low) & (table[:, 0] <= high)
        _, gap, peer_gap, seconds, peer_seconds = table[rows].mean(axis=0)
        yield Row(
            f"Default, {rows.sum()} QAPLIB instances of {low} to {high} nodes",
            f"mean gap **{gap:.2%}** against FAQ's {peer_gap:.2%}",
            f"{duration(seconds)} against {duration(peer_seconds)}",
            "a third",
            bool(gap <= peer_gap / 3 and seconds <= peer_seconds),
        )


def bench_threads():
    a, b, _ = problems.jittered(400)
    yield threads_row("`rrwm`, 400 nodes", lambda count: _match(a, b, "rrwm", count), rounds=2)
    problem = nk.GraphProblem.read(data("qaplib", "sko100a.dat"))
    run = functools.partial(nk.match_graphs, problem)
    yield threads_row("Default, sko100a", lambda count: run(threads=count), rounds=2)


def bench_transforms():
    import cv2

    peers = (
        ("similarity", 2, cv2.estimateAffinePartial2D),
        ("affine", 2, cv2.estimateAffine2D),
        ("affine", 3, cv2.estimateAffine3D),
    )
    for count, (model, dimension, peer) in itertools.product((200, 2000, 20_000), peers):
        rng, true = np.random.default_rng(0), count * 2 // 5
        a, b = rng.uniform(0, 1000, (2, count, dimension))
        b[:true] = 0.9 * a[:true] + rng.normal(20, 0.5, (true, dimension))
        ours = functools.partial(nk.verify, a, b, model, threshold=3)
        timings = race({US: ours, "OpenCV": functools.partial(peer, a, b)}, 25)
        found, theirs = len(timings[US].result), timings["OpenCV"].result[-1].sum()
        work = f"`verify`, {model}, {dimension}-D, {true:,} of {count:,} true"
        yield speed_row(work, timings, 2, f"{found} inliers against {theirs}", found >= true)
