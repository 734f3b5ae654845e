"""Field solvers: from two images to a match in the second for every pixel of the first."""

from nearkin.kinds.fields.field import Field, FieldSolverChoice, solve_field
from nearkin.kinds.fields.patches import PatchProblem, match_patches

__all__ = ["Field", "FieldSolverChoice", "PatchProblem", "match_patches", "solve_field"]
