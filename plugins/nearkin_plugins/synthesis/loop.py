"""The loop behind every edit: match the canvas's patches, then let the matches vote.

After Wexler, Shechtman and Irani, "Space-time completion of video", 2007. Matching the other way
as well makes it the bidirectional similarity of Simakov, Caspi, Shechtman and Irani, 2008.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array
from nearkin.kinds.fields import solve_field
from nearkin.options import convert
from nearkin_plugins.synthesis.levels import in_bands
from nearkin_plugins.synthesis.masks import dilated
from nearkin_plugins.synthesis.voting import Ballot, vote

MOST_PATCH_SIZE = 63

#: Where each row and each column of an image lands, when the image changes size.
Move = tuple[Array, Array]


class Effort(NamedTuple):
    """How often to match, how far from a match to search, and whether to end with a vote."""

    rounds: int
    radius: int | None = None
    redraw: bool = False


@attrs.define
class Example:
    """An image that lends its patches to the canvas, with the matches so far.

    Attributes
    ----------
    guide
        (H, W, 4) bytes.
    usable
        None, or the pixels that may be lent.
    trust
        The weight of the match of each patch of the canvas: a number, or one for each.
    importance
        None, or the weight with which each patch of the example asks for a place in the canvas.
    search_range
        None, or the longest offsets.
    forward, backward
        The offsets from the canvas and to it, once there are any.
    weights
        Of the votes of ``forward``.
    """

    guide: Array
    usable: Array | None = None
    trust: Array | float = 1.0
    importance: float | None = None
    search_range: tuple[int, int] | None = None
    forward: Array | None = None
    backward: Array | None = None
    weights: Array | None = None

    def ballot(self, image: Array) -> Ballot:
        """Return the votes of the forward matches, with pixels from the guide or its original."""
        assert self.forward is not None
        if self.weights is None:
            return Ballot(image, self.forward, np.ones(self.forward.shape[:2], np.float32))
        return Ballot(image, self.forward, self.weights)


def scaled(old: Sequence[int], new: Sequence[int]) -> Move:
    """Return the move of an even change of size."""
    rows, columns = ((np.arange(old[n]) + 0.5) * (new[n] / old[n]) - 0.5 for n in (0, 1))
    return rows, columns


def nearest(places: Array) -> Array:
    """Round places. The odd fraction keeps rounding errors from breaking ties at random."""
    return np.asarray(np.floor(places + 0.5001), np.int32)


def carry(
    offsets: Array,
    source: Move,
    target: Move,
    shape: Sequence[int],
    context: nk.Context,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """Return a field's offsets after both its images move, and weights: 1 where it had any.

    The source takes the given shape. Neighbours that shared an offset still do, so the next vote
    is as sharp as the target.
    """
    rows, columns = (
        nearest(np.interp(np.arange(count), places, np.arange(len(places))))
        for places, count in zip(source, shape)
    )
    carried, known = np.empty((*shape[:2], 2), np.int32), np.ones(shape[:2], np.float32)
    across = np.arange(offsets.shape[1], dtype=np.int32)

    def carry_band(top: int, bottom: int) -> None:
        first, last = rows[top], rows[bottom - 1] + 1
        old, down = offsets[first:last], np.arange(first, last, dtype=np.int32)[:, None]
        x = target[1].take(old[..., 0] + across, mode="clip") - source[1]
        y = target[0].take(old[..., 1] + down, mode="clip") - source[0][down]
        moved = np.stack([nearest(x), nearest(y)], axis=2)
        carried[top:bottom] = moved.take(columns, axis=1).take(rows[top:bottom] - first, axis=0)
        if weights is not None:
            had = (weights[first:last] > 0).take(columns, axis=1)
            known[top:bottom] = had.take(rows[top:bottom] - first, axis=0)

    in_bands(carry_band, carried, context)
    return carried, known


@attrs.define
class Loop:
    """The solver, patch size and random numbers of one edit."""

    solver: nk.Choice | None
    patch_size: int
    context: nk.Context
    _solved: int = 0

    @classmethod
    def of(
        cls, method: nk.Choice, options: Mapping[str, Any], patch_size: int, context: nk.Context
    ) -> Self:
        """Return the loop for a public call, whose arguments it checks."""
        size = convert(patch_size, int, "patch_size")
        if size not in range(3, MOST_PATCH_SIZE + 1, 2):
            raise nk.InputError(
                f"patch_size is {size}; wanted an odd number from 3 to {MOST_PATCH_SIZE}"
            )
        name, keywords = dispatch.split("field_solvers", method, options)
        if name == "auto" and not keywords:
            return cls(None, size, context)
        dispatch.candidates("field_solvers", name, keywords)
        return cls({"method": name, **keywords}, size, context)

    def with_patch_size(self, size: int) -> Self:
        """Return a loop of its own, whose random numbers start afresh."""
        return type(self)(self.solver, size, self.context)

    def match(self, problem: nk.PatchProblem, radius: int | None = None) -> nk.Field:
        """Return the solver's field. Left to choose, the loop spends little on each."""
        self._solved += 1
        seed = (self.context.seed * 1_000_003 + self._solved) % 2**63
        solver = self.solver or {"method": "patchmatch", "rounds": 2, "radius": radius}
        return solve_field(problem, solver, nk.Context.of(self.context, seed, progress=False))

    def _usual_cost(self, all_costs: Sequence[Array]) -> float:
        """Return the upper quartile of the best costs, or that of a faint noise if more."""
        sample = np.min([costs.ravel()[:: 1 + costs.size // 4096] for costs in all_costs], axis=0)
        sample = np.sort(sample[sample < np.inf])
        return max(float(sample[len(sample) * 3 // 4]) if len(sample) else 0, 2 * self.patch_size)

    def _weights(self, costs: Array, usual: float, trust: Array | float) -> Array:
        """Return weights that fall as the cost passes the usual one."""
        weights = np.empty_like(costs)
        trusts = np.broadcast_to(trust, costs.shape)

        def weigh(top: int, bottom: int) -> None:
            spread = 1 + np.square(costs[top:bottom] * np.float32(1 / usual))
            np.divide(trusts[top:bottom], np.square(spread), out=weights[top:bottom])

        in_bands(weigh, costs, self.context)
        return weights

    def vote(self, canvas: Array, unknown: Array | None, ballots: Sequence[Ballot]) -> None:
        """Redraw the unknown pixels of a canvas."""
        taper = np.exp(-0.5 * np.linspace(-1, 1, self.patch_size, dtype=np.float32) ** 2)
        vote(ballots, taper, canvas, unknown, self.context)

    def refine(
        self,
        canvas: Array,
        examples: Sequence[Example],
        effort: Effort,
        unknown: Array | None = None,
    ) -> None:
        """Make the unknown pixels of a canvas look like the examples, and update their matches."""
        size = self.patch_size
        wanted = None if unknown is None else dilated(unknown, size // 2)
        # These hold a view of the canvas, so they see each vote.
        problems = [
            nk.PatchProblem(
                canvas, example.guide, size, None, wanted, example.usable, example.search_range
            )
            for example in examples
        ]
        for left in reversed(range(effort.rounds)):
            costs: list[Any] = []
            for example, problem in zip(examples, problems):
                start = None if example.forward is None else example.forward[:, :, None]
                field = self.match(problem.replace(start=start), effort.radius)
                example.forward = field.offsets
                costs.append(field.costs)
            ballots, usual = [], self._usual_cost(costs)
            for example, own in zip(examples, costs):
                example.weights = self._weights(own, usual, example.trust)
                ballots.append(example.ballot(example.guide))
                if example.importance is not None:
                    ballots.append(self._claims(canvas, example, effort.radius))
            if left or effort.redraw:
                self.vote(canvas, unknown, ballots)

    def _claims(self, canvas: Array, example: Example, radius: int | None) -> Ballot:
        """Return the votes of the example's patches, each cast where it fits the canvas best."""
        problem = nk.PatchProblem(example.guide, canvas, self.patch_size, start=example.backward)
        field = self.match(problem, radius)
        example.backward = field.offsets
        weights = field.valid * np.float32(example.importance)
        return Ballot(example.guide, field.offsets, weights, backward=True)
