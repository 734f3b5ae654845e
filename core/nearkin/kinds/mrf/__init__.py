"""MRF solvers: from costs on sites and their neighbours to the labelling of least energy."""

from nearkin.kinds.mrf.costs import Pairwise, Potts, RobustTruncated, Tables, Truncated
from nearkin.kinds.mrf.factors import Factor
from nearkin.kinds.mrf.inference import InferenceProblem, Labeling, Model, SolverChoice, infer
from nearkin.kinds.mrf.model import MRF

__all__ = [
    "MRF",
    "Factor",
    "InferenceProblem",
    "Labeling",
    "Model",
    "Pairwise",
    "Potts",
    "RobustTruncated",
    "SolverChoice",
    "Tables",
    "Truncated",
    "infer",
]
