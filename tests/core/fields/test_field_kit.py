import numpy as np
import pytest

import nearkin as nk
from nearkin import testing
from nearkin.dispatch import Selection
from nearkin.kinds.fields import solve_field
from nearkin.method import NoOptions
from nearkin.testing.subject import Subject


def sound(problem, method="exact", **changes):
    return solve_field(problem.replace(**changes), method, nk.Context())


def changed(problem, **changes):
    field = sound(problem)
    return field.replace(**{name: f(getattr(field, name)) for name, f in changes.items()})


def fresh_seed(problem):
    context = nk.Context(seed=int(np.random.default_rng().integers(2**60)))
    return solve_field(problem, {"method": "patchmatch", "rounds": 1}, context)


def best_shift(problem, sign=1):
    """Give all of a stereo pair its one best disparity."""
    left, right = problem.left.astype(float), problem.right.astype(float)
    shifts = range(problem.min_disparity, problem.max_disparity + 1)
    best = min(shifts, key=lambda d: np.abs(left - np.roll(right, sign * d, axis=1)).sum())
    return nk.Field.from_disparity(np.full(left.shape[:2], best))


def run_check(name, solve):
    kind = nk.StereoProblem if solve is best_shift or "stereo" in name else nk.PatchProblem
    method = nk.Method("mine", lambda p, *_: solve(p), accepts=lambda p: isinstance(p, kind))
    testing.checks("field_solvers")[name](Subject(Selection("field_solvers", method, NoOptions())))


def test_a_solver_for_stereo_alone_passes():
    for name in testing.checks("field_solvers"):
        run_check(name, best_shift)


LAZY = {"method": "patchmatch", "rounds": 1, "radius": 0}


@pytest.mark.parametrize(
    ("name", "solve", "advice"),
    [
        ("patch_quality", lambda p: changed(p, costs=np.square), "Euclidean"),
        ("patch_quality", lambda p: changed(p, offsets=lambda o: o + 9), "border"),
        ("patch_quality", lambda p: changed(p, patch_size=lambda _: 1), "patch_size"),
        ("patch_quality", lambda p: sound(p, search_range=(6, 0)), "k matches|search harder"),
        ("patch_shift", lambda p: changed(p, offsets=lambda o: o[..., ::-1]), r"\(dx, dy\)"),
        ("patch_constraints", lambda p: sound(p, exclusion_radius=None), "exclusion radius"),
        ("patch_constraints", lambda p: sound(p, allowed=None), "target mask"),
        ("patch_constraints", lambda p: sound(p, source_mask=None), "wanted pixel"),
        ("patch_constraints", lambda p: sound(p, k=None), "offsets are"),
        ("patch_start", lambda p: sound(p, LAZY, start=None), "starting field"),
        ("patch_images", lambda p: sound(p, source=p.source.astype(bool)), "Euclidean"),
        ("patch_tiny_images", lambda p: changed(p, valid=np.ones_like), "invalid"),
        ("patch_repeatability", fresh_seed, "context.seed"),
        ("stereo_shift", lambda p: best_shift(p, -1), "disparity 5"),
        ("stereo_shift", lambda p: nk.Field(best_shift(p).offsets), "from_disparity"),
        ("stereo_range", lambda p: best_shift(p.replace(min_disparity=0)), "min_disparity"),
    ],
)
def test_a_usual_mistake_fails_its_check(name, solve, advice):
    with pytest.raises(testing.ConformanceError, match=advice):
        run_check(name, solve)
