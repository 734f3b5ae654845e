"""Graph matching in pipelines and on the command line."""

import nearkin as nk

_PROBLEM = "nearkin:GraphProblem"


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer ``match_graphs``, and each way to pose its problem."""
    posing = [
        ("read_points", f"{__name__}.files:read_points", "Read points from a table."),
        ("read_graph_problem", f"{_PROBLEM}.read", "Read a QAPLIB or .dd file."),
        ("problem_from_points", f"{_PROBLEM}.from_points", "Pose the matching of two point sets."),
        ("problem_from_graphs", f"{_PROBLEM}.from_graphs", "Pose the matching of two graphs."),
        ("problem_from_affinity", f"{_PROBLEM}.from_affinity", "Pose a matching by its matrix."),
        ("problem_from_qap", f"{_PROBLEM}.from_qap", "Pose a quadratic assignment problem."),
    ]
    return [
        nk.Step("match_graphs", "nearkin:match_graphs", summary="Match two graphs' nodes."),
        *(nk.Step(name, run, summary=summary, cacheable=False) for name, run, summary in posing),
    ]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin match-graphs``."""
    summary = "Match two sets of points or two graphs, or solve a QAPLIB or .dd file."
    return [nk.Command("match-graphs", f"{__name__}.command:match_graphs", summary=summary)]
