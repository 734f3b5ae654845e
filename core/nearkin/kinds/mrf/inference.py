"""What every MRF solver takes and gives, whatever the model."""

import functools
import math
from typing import Annotated, Any, ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from nearkin import dispatch
from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError
from nearkin.io import uai
from nearkin.io.files import PathLike
from nearkin.options import convert
from nearkin.progress import Progress
from nearkin.record import Record

SolverChoice = Annotated[Choice, Role("mrf_solvers")]


@attrs.frozen(eq=False, repr=False)
class Model(Record):
    """The base of what :func:`infer` takes: sites that each get a label, and an energy."""

    #: If True, a labelling's energy is worked out only when it is first read.
    costly_energy: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a labelling: (n,), or (H, W) for an image."""
        raise NotImplementedError

    def energy(self, labels: ArrayLike) -> float:
        """Return the total cost of a labelling."""
        raise NotImplementedError


@attrs.frozen(eq=False, repr=False)
class InferenceProblem(Record):
    """A model, and what is wanted of it. The time limit is the context's.

    Attributes
    ----------
    marginals
        Whether each site's probabilities are wanted too.
    iterations
        The most rounds that an iterative solver may run, or None to leave it to the solver.
    """

    model: Model
    marginals: bool = False
    iterations: int | None = None


@attrs.frozen(eq=False, repr=False)
class Labeling(Record):
    """The best labelling that a solver found.

    Attributes
    ----------
    labels
        Integers, in the model's shape.
    bound
        No labelling has a lower energy than this. None if the solver gives no bound.
    marginals
        (*shape, L) probabilities, if asked for. All zero if no labelling is feasible.
    converged
        Whether the solver met its own test for stopping, rather than a limit.
    iterations, residual
        The rounds run, and the largest change in a belief during the last.
    message_bytes
        The most memory that the solver held in messages.
    method
        The solver that ran.
    """

    labels: Array
    _energy: float | Model | None = attrs.field(default=None, repr=False, metadata={"plain": True})
    bound: float | None = None
    marginals: Array | None = None
    converged: bool = True
    iterations: int | None = None
    residual: float | None = attrs.field(default=None, repr=False)
    message_bytes: int | None = attrs.field(default=None, repr=False)
    method: str = ""

    @functools.cached_property
    def energy(self) -> float:
        """The energy of ``labels``: infinite if no feasible labelling was found."""
        if isinstance(self._energy, Model):
            return self._energy.energy(self.labels)
        return math.nan if self._energy is None else self._energy

    @property
    def feasible(self) -> bool:
        """Whether ``labels`` breaks no hard constraint."""
        return self.energy < math.inf

    def __repr__(self) -> str:
        text = Record.__repr__(self)
        if not isinstance(self._energy, float):
            return text
        verdict = "" if self.feasible else ", feasible=False"
        return text.replace("(", f"(energy={self._energy:.9g}{verdict}, ", 1)

    def draw(self) -> Image.Image:
        """Return a grid's labels as shades of grey, with the highest white."""
        if self.labels.ndim != 2:
            raise InputError(f"the labels have shape {self.labels.shape}; only a grid's are drawn")
        shades = self.labels * (255 / self.labels.max(initial=1))
        return Image.fromarray(np.rint(shades).astype(np.uint8))

    def save(self, path: PathLike) -> None:
        """Write the labels as a UAI result file."""
        uai.write_labels(path, self.labels)


def infer(
    model: Model,
    *,
    marginals: bool = False,
    iterations: int | None = None,
    time_limit: float | None = None,
    method: SolverChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Labeling:
    """Find a labelling of low energy and, if asked, each site's marginal probabilities.

    Parameters
    ----------
    model
        An :class:`MRF` or a :class:`DenseCRF`.
    marginals
        Whether to give probabilities too, which are proportional to exp(-energy).
    iterations
        The most rounds of an iterative solver. By default it stops by itself.
    time_limit
        Seconds after which an iterative solver returns its best.

    Examples
    --------
    >>> from nearkin import MRF, Potts
    >>> result = infer(MRF([[0, 5], [2, 1], [0, 5]], [[0, 1], [1, 2]], Potts(1)))
    >>> result.labels.tolist(), result.energy
    ([0, 0, 0], 2.0)
    """
    context = Context.of(context, seed, threads, progress, time_limit)
    if not isinstance(model, Model):
        raise InputError(f"model is {type(model).__name__}; wanted an MRF or a DenseCRF")
    iterations = convert(iterations, int | None, "iterations")
    if iterations is not None and iterations < 0:
        raise InputError(f"iterations is {iterations}; wanted 0 or more")
    problem = InferenceProblem(model, convert(marginals, bool, "marginals"), iterations)
    solver = dispatch.select("mrf_solvers", method, problem, options)
    found = solver.run(problem, context, Labeling)

    changes: dict[str, Any] = {"labels": found.labels.reshape(model.shape), "method": solver.name}
    if found.marginals is not None:
        changes["marginals"] = found.marginals.reshape(*model.shape, found.marginals.shape[-1])
    if model.costly_energy:
        return found.replace(_energy=model, **changes)
    energy = model.energy(changes["labels"])
    if found.bound is not None and math.isclose(found.bound, energy, rel_tol=1e-11, abs_tol=1e-11):
        changes["bound"] = energy
    return found.replace(_energy=energy, **changes)
