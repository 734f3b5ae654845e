"""One hook per kind. Each takes nothing and returns a list of descriptions.

A method's ``run`` is called as ``run(problem, options, context)``.
"""

from collections.abc import Sequence

import pluggy

from nearkin.method import Builder, Command, Method, Searcher, Step, Type

#: Rises when plugins must change. A plugin states the one it needs as ``NEARKIN_API_VERSION``.
API_VERSION = 1

hookspec = pluggy.HookspecMarker("nearkin")
hookimpl = pluggy.HookimplMarker("nearkin")


@hookspec
def nearkin_index_builders() -> Sequence[Builder]:
    """Offer methods from ``IndexProblem`` to ``Structure``."""


@hookspec
def nearkin_searchers() -> Sequence[Searcher]:
    """Offer methods from ``SearchProblem`` to distances and rows."""


@hookspec
def nearkin_clusterers() -> Sequence[Method]:
    """Offer methods from ``ClusterProblem`` to ``Clustering``."""


@hookspec
def nearkin_extractors() -> Sequence[Method]:
    """Offer methods from ``ExtractionProblem`` to ``Features``."""


@hookspec
def nearkin_matchers() -> Sequence[Method]:
    """Offer methods from ``MatchProblem`` to ``Matches``."""


@hookspec
def nearkin_verifiers() -> Sequence[Method]:
    """Offer methods from ``GeometryProblem`` to ``Geometry``."""


@hookspec
def nearkin_field_solvers() -> Sequence[Method]:
    """Offer methods from ``PatchProblem``, ``StereoProblem`` or ``FlowProblem`` to ``Field``."""


@hookspec
def nearkin_mrf_solvers() -> Sequence[Method]:
    """Offer methods from ``MRF`` or ``DenseCRF`` to ``Labeling``."""


@hookspec
def nearkin_filters() -> Sequence[Method]:
    """Offer methods from ``FilterProblem`` to ``Filter``."""


@hookspec
def nearkin_graph_matchers() -> Sequence[Method]:
    """Offer methods from ``GraphProblem`` to ``Assignment``."""


@hookspec
def nearkin_affinities() -> Sequence[Method]:
    """Offer methods from ``GraphProblem`` to ``Affinity``."""


@hookspec
def nearkin_encoders() -> Sequence[Method]:
    """Offer methods from ``EncodingProblem`` to ``Encoder``."""


@hookspec
def nearkin_steps() -> Sequence[Step]:
    """Offer functions to pipelines."""


@hookspec
def nearkin_commands() -> Sequence[Command]:
    """Offer functions to the command line."""


@hookspec
def nearkin_types() -> Sequence[Type]:
    """Offer public classes, and those that ``nearkin.load`` restores."""
