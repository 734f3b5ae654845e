"""The result of a graph matcher, and the call that runs one."""

import math
from typing import Annotated, Any

import attrs
import numpy as np
from PIL import Image

from nearkin import dispatch
from nearkin.arrays import Array, as_array
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError, PluginError
from nearkin.kinds.graphs.confidence import assess
from nearkin.kinds.graphs.picture import draw_assignment
from nearkin.kinds.graphs.problem import GraphProblem
from nearkin.progress import Progress
from nearkin.record import Record

GraphMatcherChoice = Annotated[Choice, Role("graph_matchers")]

_NOT_PLAIN = {"plain": False}


@attrs.frozen(eq=False, repr=False)
class Assignment(Record):
    """One-to-one matches. A matcher gives ``Assignment(targets)``, and the rest is filled in.

    Attributes
    ----------
    targets
        (n_a,): each node's match in the second graph, or -1.
    objective
        The exact x'Wx of ``targets``. It is infinite if they break a hard constraint.
    confidence
        (n_a,), from 0 to 1, and 0 where unmatched. For points and graphs it is the mean affinity
        along a match's edges to other matches. For a matrix it is where the match stands, given
        the others, between the mean and the best of its node's candidates.
    """

    targets: Array
    objective: float = math.nan
    confidence: Array | None = attrs.field(default=None, repr=False)
    n_b: int = attrs.field(default=0, repr=False)
    points_a: Array | None = attrs.field(default=None, repr=False, metadata=_NOT_PLAIN)
    points_b: Array | None = attrs.field(default=None, repr=False, metadata=_NOT_PLAIN)
    method: str = ""

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "targets", as_array(self.targets, "targets", np.int64, ("n_a",)))
        Record.__attrs_post_init__(self)

    @property
    def pairs(self) -> Array:
        """(matches, 2): a node of each graph."""
        nodes = np.flatnonzero(self.targets >= 0)
        return np.stack([nodes, self.targets[nodes]], axis=1)

    @property
    def outliers(self) -> Array:
        """The unmatched nodes of the first graph."""
        return np.flatnonzero(self.targets < 0)

    @property
    def outliers_b(self) -> Array:
        """The unmatched nodes of the second graph."""
        return np.setdiff1d(np.arange(self.n_b), self.targets)

    def draw(self) -> Image.Image:
        """Draw both sets of nodes, with a line for each match and a cross for each outlier."""
        return draw_assignment(
            self.targets, self.confidence, self.n_b, self.points_a, self.points_b
        )


def match_graphs(
    problem: GraphProblem,
    *,
    method: GraphMatcherChoice = "auto",
    time_limit: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Assignment:
    """Match the nodes of two graphs, one to one.

    Parameters
    ----------
    problem
        From one of the constructors of :class:`GraphProblem`.
    time_limit
        Seconds after which the matcher gives its best so far, unless it stopped by itself.

    Examples
    --------
    >>> a = np.array([[0, 0], [4, 0], [0, 3], [7, 9]])
    >>> match_graphs(GraphProblem.from_points(a, a[::-1] + 10)).targets.tolist()
    [3, 2, 1, 0]
    """
    context = Context.of(context, seed, threads, progress, time_limit)
    if not isinstance(problem, GraphProblem):
        raise InputError(
            f"problem is {type(problem).__name__}; wanted a GraphProblem, such as "
            "GraphProblem.from_points(a, b) gives"
        )
    matcher = dispatch.select("graph_matchers", method, problem, options)
    targets = np.full(problem.n_a, -1)
    found = matcher.run(problem, context, Assignment).targets if problem.size else targets
    try:
        chosen = problem.chosen(found)
    except InputError as error:
        raise PluginError(f"{matcher.name!r} returned no assignment: {error}") from error
    if not problem.partial and len(chosen.rows) < min(problem.n_a, problem.n_b):
        raise PluginError(f"{matcher.name!r} left nodes unmatched, though problem.partial is False")
    confidence = np.zeros(problem.n_a)
    confidence[chosen.a], objective = assess(problem, chosen, context)
    targets[chosen.a] = chosen.b
    points = problem.points_a, problem.points_b
    return Assignment(targets, objective, confidence, problem.n_b, *points, matcher.name)
