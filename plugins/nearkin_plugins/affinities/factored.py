"""The product for one number on each edge, such as its length, in O(n^3) for complete graphs.

On evenly spaced cubic B-splines, exp(-(s - t)^2) is very nearly the sum over r and q of
B_r(s) c[r - q] B_q(t). So Wx has three steps:

1. spread: T[j, a, q] = the sum over b of B_q(d_ab) X[j, b];
2. blur T along q, by c;
3. collect: (Wx)[i, a] = the sum over j and r of B_r(d_ij) T[j, a, r].

Only four splines are non-zero at any length, so the first and last steps cost four multiply-adds
for each edge and node, however narrow the kernel; an expansion in eigenfunctions needs 14 to 74.
T exists only one tile at a time.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty
from nearkin.kinds.graphs import EdgeKernel, Graph
from nearkin_plugins.affinities import Factored, _kernels
from nearkin_plugins.affinities.directions import averaged

_REACH = 3.2  # scales, beyond which the kernel is under 4e-5
_BAND = 4  # as in _factored.pxi
_WIDEST = 2000  # scales from the shortest edge to the longest
_WORK_PER_CALL = 1 << 28


def _range(a: Graph, b: Graph) -> tuple[float, float]:
    """Return the least attribute, and how far the others go above it."""
    ends = [f(g.attributes) for g in (a, b) if len(g.ends) for f in (np.min, np.max)] or [0]
    return float(min(ends)), float(max(ends) - min(ends))


def accepts(problem: nk.GraphProblem) -> bool | str:
    """Take graphs with one number on each edge, in which any node may match any."""
    kernel = problem.pairwise
    if not isinstance(kernel, EdgeKernel) or problem.candidates is not None:
        return False
    if kernel.a.attributes.shape[1] > 1:
        return "it takes one number on each edge"
    return _range(kernel.a, kernel.b)[1] <= _WIDEST or "the scale is too narrow for splines"


def suits(problem: nk.GraphProblem) -> float:
    """Rank above edge pairs where this takes fewer multiply-adds."""
    kernel = problem.pairwise
    assert isinstance(kernel, EdgeKernel)
    m_a, m_b = len(kernel.a.ends), len(kernel.b.ends)
    knots = _range(kernel.a, kernel.b)[1] / Factored().spacing + 4
    work = 6 * (m_a * problem.n_b + m_b * problem.n_a) + 30 * knots * problem.size
    return 3 if work < 14 * m_a * m_b else 1.5


@functools.cache
def _blur(spacing: float) -> Array:
    """Return c: the Gaussian's spectrum over that of two splines, back in space."""
    frequencies = np.fft.rfftfreq(512)
    gaussian = math.sqrt(math.pi) / spacing * np.exp(-((np.pi * frequencies / spacing) ** 2))
    taps = np.fft.irfft(gaussian / np.sinc(frequencies) ** 8)
    reach = round(_REACH / spacing)
    return np.pad(taps[np.arange(-reach, reach + 1)], _BAND - 1).astype(np.float32)


def _splines(graph: Graph, low: float, spacing: float, knots: int) -> tuple[Array, ...]:
    """Return the graph's edges in the layout that ``_factored.pxi`` describes."""
    count = len(graph.ends)
    out = np.empty(count, np.int32), np.empty(count, np.uint16), np.empty((count, 4), np.float32)
    _kernels.sort_by_knot(graph, low, spacing, np.empty(knots + 1, np.int64), *out)
    return graph.starts, *out


def _direction(a: Graph, b: Graph, spacing: float, context: nk.Context) -> Callable[[Array], Array]:
    low, extent = _range(a, b)
    knots, taps = int(extent / spacing) + 4, _blur(spacing)
    left, right = _splines(a, low, spacing, knots), _splines(b, low, spacing, knots)
    multiply_tiles, width = _kernels.multiply_tiles, _kernels.width()
    n_a, n_b = len(a), len(b)
    blocks_a, blocks_b = -(-n_a // width), -(-n_b // width)
    work = width * (4 * len(a.ends) + 30 * knots * n_a + 4 * len(b.ends) * n_a // n_b)
    at_once = max(1, _WORK_PER_CALL // work)

    def multiply(x: Array) -> Array:
        padded = np.zeros((blocks_a * width, n_b), np.float32)
        padded[:n_a] = x.reshape(n_a, n_b)
        panels = aligned_empty((blocks_a, n_b, width), np.float32)
        panels[:] = padded.reshape(blocks_a, width, n_b).mT
        out = aligned_empty((blocks_b, n_a, width), np.float32)

        def columns(first: int, last: int) -> None:
            # An odd number of cache lines apart, the lines fall in different sets of the cache.
            lines = aligned_empty(
                (width + 1, (knots + len(taps)) * width // 32 * 32 + 48), np.float32
            )
            multiply_tiles(left, right, taps, knots, panels, out, lines, first, last)

        context.map_chunks(columns, blocks_b, at_once)
        return out.transpose(1, 0, 2).reshape(n_a, -1)[:, :n_b].ravel()

    return multiply


def build(problem: nk.GraphProblem, options: Factored, context: nk.Context) -> nk.Affinity:
    """Return the operator."""
    assert isinstance(problem.pairwise, EdgeKernel)
    directed = problem.pairwise.directed
    # The last step runs from j to i, against the edges of the first graph.
    return averaged(
        problem,
        lambda a, b: _direction(a.reversed() if directed else a, b, options.spacing, context),
    )
