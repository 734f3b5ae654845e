"""Beam search of a graph."""

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.graph import BeamSearch, _kernels
from nearkin_plugins.kernels import candidates


def _open(structure: nk.Structure) -> candidates.CandidateSearch:
    return _kernels.GraphSearch(structure)


def search(
    problem: nk.SearchProblem, options: BeamSearch, context: nk.Context
) -> tuple[Array, Array]:
    """Return the distances and rows of the nearest vectors that the walk meets."""
    beam = min(max(options.beam, problem.k), problem.structure.count)
    return candidates.answer(problem, context, _open, beam)


def settings(structure: nk.Structure, k: int) -> list[dict[str, int]]:
    """Return beams from k up to one so wide that every vector is checked."""
    return candidates.ladder("beam", k, structure.count)
