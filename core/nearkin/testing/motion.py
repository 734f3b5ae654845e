"""The rules for field solvers that take a ``FlowProblem``."""

from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.fields import Field, solve_field
from nearkin.kinds.motion import FlowProblem
from nearkin.testing.subject import Subject, require

__all__ = ["check_flow_behaves", "check_flow_frames", "check_flow_shift"]


def scene(height: int, width: int, dx: float = 0, dy: float = 0) -> Array:
    """Return RGB bytes of a texture, moved by (dx, dy). It is a sum of waves, so that is exact."""
    rng = np.random.default_rng(0)
    across, down = rng.normal(0, 0.35, (2, 3, 1, 40))
    phases = rng.uniform(0, 7, across.shape)
    rows = np.exp(1j * (down * (np.arange(height)[:, None] - dy) + phases))
    columns = np.exp(1j * across * (np.arange(width)[:, None] - dx))
    waves = np.einsum("cyk,cxk->yxc", rows, columns).real
    return np.ascontiguousarray(np.rint(128 + 9 * waves).clip(0, 255), np.uint8)


def _solved(subject: Subject, *problems: FlowProblem) -> Iterator[Field]:
    for problem in filter(subject.accepts, problems):
        field = solve_field(problem, subject.choice, Context(threads=1))
        shape = (*problem.source.shape[:2], 2)
        require(field.offsets.shape == shape, f"offsets are {field.offsets.shape}; give {shape}")
        require(field.offsets.dtype == np.float32, "give a flow's offsets as floats")
        yield field


def _require_shift(field: Field, dx: float, dy: float, advice: str) -> None:
    error = np.median(np.linalg.norm(field.offsets - (dx, dy), axis=2))
    require(error < 0.25, f"a shift by ({dx}, {dy}) was missed by {error:.2f} pixels; {advice}")


def check_flow_shift(subject: Subject) -> None:
    """A shift must be found to a fraction of a pixel, as (dx, dy) from the source to the target."""
    for field in _solved(subject, FlowProblem(scene(64, 80), scene(64, 80, 2.5, -1.4))):
        _require_shift(field, 2.5, -1.4, "give (dx, dy) from the source to the target, unrounded")


def check_flow_frames(subject: Subject) -> None:
    """Any dtype and range must work, and blank or tiny frames must give a flow of their size."""
    a, b = scene(48, 56), scene(48, 56, 1, 2)
    forms = FlowProblem(a[..., 0], b[..., 0]), FlowProblem(a / 255, b / 255)
    for field in _solved(subject, *forms, FlowProblem(a * np.uint16(257), b * np.uint16(257))):
        _require_shift(field, 1, 2, "take grey frames, and values in any range")
    blanks = (np.zeros(shape) for shape in ((0, 5), (1, 1), (2, 40), (40, 40)))
    for field in _solved(subject, *(FlowProblem(blank, blank) for blank in blanks)):
        require(np.abs(field.offsets).max(initial=0) < 0.5, "give blank frames no motion")


def check_flow_behaves(subject: Subject) -> None:
    """One seed must give one flow, and the frames must stay as they were."""
    a, b = scene(150, 60), scene(150, 60, 1.5, 3)
    if subject.accepts(problem := FlowProblem(a, b)):
        subject.behaves(lambda context: solve_field(problem, subject.choice, context), a, b)
