"""Beam search of a graph."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.graph import BeamSearch, _kernels
from nearkin_plugins.kernels import candidates
from nearkin_plugins.kernels.numbering import places_of
from nearkin_plugins.kernels.rows import metric_code


def _parts(structure: nk.Structure) -> tuple[object, ...]:
    """Return what the kernel reads, in its order."""
    arrays = structure.arrays
    points = arrays.get("points", arrays["vectors"][: len(arrays["copy_starts"]) - 1])
    graph = points, metric_code(structure.metric), arrays["links"], arrays["layers"]
    frame = arrays["center"], structure.metadata["scale"]
    return graph, arrays["rows"], arrays["copy_starts"], *frame, "points" not in arrays


def _own_nodes(structure: nk.Structure, rows: Array) -> Array:
    """Return the node of each row, or -1 where the row shares it with others."""
    starts, places = structure.arrays["copy_starts"], places_of(structure, rows)
    alone = starts.take(places, mode="clip") == starts.take(places + 1, mode="clip")
    return np.where(alone & (places < len(starts) - 1), places, -1)


def search(
    problem: nk.SearchProblem, options: BeamSearch, context: nk.Context
) -> tuple[Array, Array]:
    """Return the distances and rows of the nearest vectors that the walk meets."""
    structure = problem.structure
    if "parts" not in structure.cache:
        structure.cache["parts"] = _parts(structure)
    beam = max(options.beam, problem.k)
    if problem.allowed is not None:  # Rows that are left out still take room in the beam.
        beam = beam * structure.count // max(1, int(np.count_nonzero(problem.allowed)))
    beam = min(beam, structure.count)
    own = None if problem.own_rows is None else _own_nodes(structure, problem.own_rows)
    parts = structure.cache["parts"]
    return candidates.answer(problem, context, _kernels.search, beam, own, *parts)


def settings(structure: nk.Structure, k: int) -> list[dict[str, int]]:
    """Return beams from k up to one so wide that every vector is checked."""
    return candidates.ladder("beam", k, structure.count)
