"""``nearkin match-graphs``."""

from pathlib import Path
from typing import Any

import nearkin as nk
from nearkin.io.files import refuse_overwriting
from nearkin.kinds.graphs import GraphMatcherChoice
from nearkin.kinds.graphs.points import Edges
from nearkin.pipeline.outputs import write_value
from nearkin_plugins.graph_jobs.files import read_adjacency, read_points


def _only(given: dict[str, Any], allowed: tuple[str, ...], inputs: str) -> dict[str, Any]:
    if stray := [name for name in given if name not in allowed]:
        raise nk.InputError(f"--{stray[0]} does not apply to {inputs}")
    return given


def match_graphs(
    a: Path,
    b: Path | None = None,
    /,
    *,
    out: list[Path] | None = None,
    adjacency: bool = False,
    edges: Edges | None = None,
    neighbors: int | None = None,
    scale: float | None = None,
    angles: bool | None = None,
    outliers: bool | None = None,
    pair: tuple[int, int] | None = None,
    method: GraphMatcherChoice = "auto",
    time_limit: float | None = None,
    context: nk.Context,
) -> dict[str, Any]:
    """Match two sets of points or two graphs, or solve a QAPLIB or .dd file.

    Parameters
    ----------
    a
        The first points, as a .npy file or a table. Alone, a QAPLIB or .dd file.
    b
        The second points.
    out
        A picture, a .json file of the whole result, or a .npy file of the targets. It can be
        repeated.
    adjacency
        The two files hold adjacency matrices, in which 0 is no edge.
    edges
        Which points to join; by default all.
    neighbors
        For knn edges: how many.
    scale
        How far edges may differ; by default it comes from the data.
    angles
        Whether edges must keep their directions too.
    outliers
        Whether clutter comes back as -1. For points it does, unless --scale is given.
        Points that changed their shape are then rematched too.
    pair
        Which two graphs of a multi-graph .dd file.
    method
        The graph matcher.
    time_limit
        Seconds after which the matcher gives its best so far.
    """
    refuse_overwriting(out or [], filter(None, (a, b)))
    flags: dict[str, Any] = {
        "edges": edges,
        "neighbors": neighbors,
        "scale": scale,
        "angles": angles,
        "outliers": outliers,
    }
    given = {name: value for name, value in {**flags, "pair": pair}.items() if value is not None}
    if b is None:
        if adjacency:
            raise nk.InputError("--adjacency needs two files")
        problem = nk.GraphProblem.read(a, **_only(given, ("pair",), "a QAPLIB or .dd file"))
    elif adjacency:
        given = _only(given, ("scale", "outliers"), "adjacency matrices")
        problem = nk.GraphProblem.from_graphs(read_adjacency(a), read_adjacency(b), **given)
    else:
        given = _only(given, tuple(flags), "points") | {"context": context}
        problem = nk.GraphProblem.from_points(read_points(a), read_points(b), **given)
    result = nk.match_graphs(problem, method=method, time_limit=time_limit, context=context)
    for path in out or []:
        write_value(path, result.targets if path.suffix.lower() == ".npy" else result)
    return {
        "objective": result.objective,
        "sense": problem.sense,
        "matches": len(result.pairs),
        "targets": result.targets,
        "outliers": result.outliers,
        "method": result.method,
    }
