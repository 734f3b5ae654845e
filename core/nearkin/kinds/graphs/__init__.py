"""Graph matchers and affinities: from two graphs to a one-to-one assignment of their nodes.

A *candidate* is a possible match (i, a), of node i in the first graph and node a in the second.
An assignment is a 0/1 vector x over the candidates, and its objective is x'Wx. The diagonal of W
is ``GraphProblem.unary``. The rest is ``GraphProblem.pairwise``, which is held in whichever form
of :mod:`~nearkin.kinds.graphs.terms` is smallest, so W itself need never be built.
"""

from nearkin.kinds.graphs.assignment import Assignment, GraphMatcherChoice, match_graphs
from nearkin.kinds.graphs.problem import Affinity, AffinityChoice, GraphProblem
from nearkin.kinds.graphs.terms import DenseMatrix, EdgeKernel, Graph, Product, SparseMatrix

__all__ = [
    "Affinity",
    "AffinityChoice",
    "Assignment",
    "DenseMatrix",
    "EdgeKernel",
    "Graph",
    "GraphMatcherChoice",
    "GraphProblem",
    "Product",
    "SparseMatrix",
    "match_graphs",
]
