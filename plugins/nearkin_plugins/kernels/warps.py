"""Rematches points whose lengths have changed, by the smooth warp that their matches imply.

A warp is an affine map plus Gaussian bumps, fitted by Bayesian regression. Each point's place in
the second set is predicted from the *other* matches, so a wrong match cannot vouch for itself.
The *evidence* for a match is the log of how much likelier its partner is there than as clutter.
"""

import operator
from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel
from nearkin_plugins.kernels.assignments import assign

# Lengths are in radii of their own set.
_BEND, _BUMP_WIDTH = 0.15, 0.5
_FIRST_VARIANCE, _LEAST_VARIANCE = 0.03, 1e-6
_MOST_BUMPS = 32
#: Errors follow Student's law, with this many degrees of freedom.
_TAILS = 4
#: No match has less evidence than this, or clutter would push true matches apart.
_HOPELESS = -6
_CONVINCING = 2
_FIRST_FITS, _MOST_ROUNDS = 3, 8
_FEWEST_MATCHES = 6
#: In scales: a rigid fit this tight needs no warp, and a fit this loose calls for a second start.
_TIGHT, _LOOSE = 0.1, 0.2
#: Among the matches of one or two rigid parts, this share of the edges have this affinity.
_PART_SHARE, _PART_AFFINITY = 0.3, 0.96
_UPRIGHT_SCALE = 0.3
_MOST_FOR_UPRIGHT = 200**2  # candidates
_EVIDENCE = operator.attrgetter("evidence")


class Reading(NamedTuple):
    """Targets, the total evidence for them, and their typical error, in the second set's units."""

    targets: Array
    evidence: float
    error: float


def _square_distances(a: Array, b: Array) -> Array:
    return np.asarray(sum((left[:, None] - right) ** 2 for left, right in zip(a.T, b.T)))


def _radius(points: Array) -> float:
    return float(np.sqrt(points.var(axis=0).sum())) or 1.0


class Warps:
    """Fits maps between the two sets of points of a problem in which any may match any."""

    def __init__(self, problem: nk.GraphProblem, a: Array, b: Array) -> None:
        self.problem, self.dimension = problem, a.shape[1]
        radius_a, self.unit = _radius(a), _radius(b)
        self.a, self.b = (a - a.mean(axis=0)) / radius_a, (b - b.mean(axis=0)) / self.unit
        self.zoom = radius_a / self.unit
        spreads = np.linalg.eigvalsh(self.b.T @ self.b / len(b)).clip(_LEAST_VARIANCE)
        self.log_volume = (np.log(spreads).sum() + self.dimension) / 2

    def _variance(self, squares: Array) -> float:
        return max(float(np.sort(squares)[len(squares) // 2]) / self.dimension, _LEAST_VARIANCE)

    def _trust(self, surprises: Array) -> Array:
        return np.asarray(np.minimum((_TAILS + self.dimension) / (_TAILS + surprises), 1) ** 2)

    def _evidence(self, surprises: Array, variances: Array | float) -> Array:
        """Return the evidence, from squared errors over their variances."""
        fall = self.dimension * np.log(variances)
        fall = fall + (_TAILS + self.dimension) * np.log1p(surprises / _TAILS)
        return np.asarray(self.log_volume - fall / 2)

    def rigid(self, targets: Array, borne_out: Array) -> Reading:
        """Fit a rigid motion, or its mirror image, to the matches of the nodes that are borne out.

        Those are all kept, and so are any others that it explains well.
        """
        nodes = np.flatnonzero(targets >= 0)
        a, b, kept = self.zoom * self.a[nodes], self.b[targets[nodes]], borne_out[nodes]
        trust = kept.astype(np.float64)
        for _ in range(_FIRST_FITS):
            a, b = (side - trust @ side / trust.sum() for side in (a, b))
            left, _, right = np.linalg.svd((a.T * trust) @ b)
            squares = ((a @ left @ right - b) ** 2).sum(axis=1)
            variance = self._variance(squares[kept])
            trust = self._trust(squares / variance)
        each = self._evidence(squares / variance, variance)
        targets = targets.copy()
        targets[nodes[~kept & (each < _CONVINCING)]] = -1
        return Reading(targets, each.clip(0).sum(), variance**0.5 * self.unit)

    def _basis(self) -> Array:
        """Return each point's features, scaled so that their coefficients are about 1."""
        centres = self.a[:: -(-len(self.a) // _MOST_BUMPS)]
        bumps = np.exp(_square_distances(self.a, centres) / (-2 * _BUMP_WIDTH**2))
        bumps *= _BEND / (np.linalg.norm(bumps, axis=1, keepdims=True) + 1e-9)
        return np.column_stack([np.ones(len(bumps)), self.a, bumps])

    def _predict(
        self, basis: Array, nodes: Array, partners: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Return where the other matches put each point, and the variance of that."""
        known, seen = basis[nodes], self.b[partners]
        weighted = known.T * weights
        spread = basis @ np.linalg.inv(weighted @ known + np.eye(basis.shape[1]))
        places, doubts = spread @ (weighted @ seen), (spread * basis).sum(axis=1).clip(0)
        others = np.maximum(1 - weights * doubts[nodes], 1e-9)  # their share in each fitted place
        places[nodes] = seen + (places[nodes] - seen) / others[:, None]
        doubts[nodes] /= others
        return places, doubts

    def bent(self, targets: Array, context: nk.Context) -> Reading:
        """Fit a warp to the matches and match by the warp, in turn, until nothing changes."""
        basis, variance = self._basis(), _FIRST_VARIANCE
        nodes = np.flatnonzero(targets >= 0)
        partners, trust = targets[nodes], np.ones(len(nodes))
        for done in range(1, _FIRST_FITS + _MOST_ROUNDS):
            context.check()
            places, doubts = self._predict(basis, nodes, partners, trust / variance)
            squares = ((places[nodes] - self.b[partners]) ** 2).sum(axis=1)
            variance = self._variance(squares)
            variances = variance + doubts
            trust = self._trust(squares / variances[nodes])
            if done < _FIRST_FITS:
                continue
            surprises = _square_distances(places, self.b) / variances[:, None]
            evidence = self._evidence(surprises, variances[:, None])
            earlier, targets = targets, assign(self.problem, evidence.ravel() - _HOPELESS, context)
            nodes = np.flatnonzero(targets >= 0)
            partners = targets[nodes]
            trust = self._trust(surprises[nodes, partners])
            if np.array_equal(earlier, targets) or not len(nodes) or context.expired:
                break
        each = evidence[nodes, partners]
        targets[nodes[each < 0]] = -1
        return Reading(targets, each.clip(0).sum(), variance**0.5 * self.unit)

    def upright(self, context: nk.Context) -> Array:
        """Return the matches that keep the directions of short edges, with both sets one size."""
        posed = nk.GraphProblem.from_points(
            self.a, self.b, edges="delaunay", scale=_UPRIGHT_SCALE, angles=True, context=context
        )
        return nk.match_graphs(posed, method="rrwm", iterations=30, context=context).targets


def _is_one_shape(problem: nk.GraphProblem) -> bool:
    """Return whether every length counts, and nothing else does that a warp would overlook."""
    kernel = problem.pairwise
    return (
        isinstance(kernel, EdgeKernel)
        and problem.unary is problem.candidates is None
        and kernel.a.attributes.shape[1] == 1
        and all(len(graph.ends) == len(graph) * (len(graph) - 1) for graph in (kernel.a, kernel.b))
    )


def _is_a_part(problem: nk.GraphProblem, targets: Array) -> bool:
    """Return whether these matches are many, and keep more lengths than a chance fit would."""
    assert isinstance(problem.pairwise, EdgeKernel)
    if np.count_nonzero(targets >= 0) < _FEWEST_MATCHES:
        return False
    links = problem.pairwise.links(problem.chosen(targets))
    return bool(np.mean(links.values > _PART_AFFINITY) > _PART_SHARE)


def rematched(
    problem: nk.GraphProblem, targets: Array, borne_out: Array, context: nk.Context
) -> Array:
    """Return the targets that are borne out, or others if a warp has more evidence for those."""
    a, b, scale = problem.points_a, problem.points_b, problem.scale
    few = np.count_nonzero(borne_out) < _FEWEST_MATCHES
    if a is None or b is None or not scale or few or not _is_one_shape(problem) or context.expired:
        return np.where(borne_out, targets, -1)
    with nk.Context.of(context, threads=1).blas():  # One BLAS thread gives one result.
        warps = Warps(problem, a, b)
        best = rigid = warps.rigid(targets, borne_out)
        if best.error > _TIGHT * scale or np.sum(best.targets >= 0) < min(len(a), len(b)):
            best = max(best, warps.bent(best.targets, context), key=_EVIDENCE)
        if best.error > _LOOSE * scale and problem.size <= _MOST_FOR_UPRIGHT:
            best = max(best, warps.bent(warps.upright(context), context), key=_EVIDENCE)
    # No smooth warp follows a part that broke away, so such a part must not be overruled.
    overruled = np.where(best.targets != rigid.targets, rigid.targets, -1)
    return rigid.targets if _is_a_part(problem, overruled) else best.targets
