"""Where a photo looks like one part: a coarse scan at every turn and size, then a fine fit.

A *pose* is two complex numbers: the part's centre, x + iy, and its zoom, scale * exp(i * angle).
Point p of the part, measured from its centre, lies at centre + zoom * p. A part is scanned for in
*cells*, of which it covers about a hundred, and fitted on a grid twice as fine.
"""

import math

import numpy as np
from scipy import ndimage

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.parts import _kernels
from nearkin_plugins.parts.scene import LEVELS_IN_AN_OCTAVE, Scene, level_of, sample

#: The side of a part's picture, in half cells.
PICTURE_SIZE = 64
_CELLS_ACROSS, _MOST_CELLS_CORNER_TO_CORNER = 10, 24
_REACH = _MOST_CELLS_CORNER_TO_CORNER // 2
_TURN_STEP = math.radians(15)
_PLACES_AT_ONCE = 1 << 14
_BLOCK = 32  # The places that the widest kernel takes in one step.
_FITTING_ROUNDS = 5


def _cell_of(size: complex) -> float:
    by_area = math.sqrt(size.real * size.imag) / _CELLS_ACROSS
    return max(by_area, abs(size) / _MOST_CELLS_CORNER_TO_CORNER)


def _grid(width: int, height: int) -> Array:
    """Return points one apart, centred on 0."""
    y, x = np.indices((height, width))
    return np.asarray(x - (width - 1) / 2 + 1j * (y - (height - 1) / 2))


def picture_of(scene: Scene, centre: complex, size: complex) -> Array:
    """Return all that a model keeps of a part's looks: the square round it."""
    spacing = _cell_of(size) / 2
    points = centre + spacing * _grid(PICTURE_SIZE, PICTURE_SIZE)
    return np.asarray(scene.sample(points[None], np.array([spacing]))[0])


def _unit(rows: Array) -> Array:
    return np.asarray(
        rows / np.sqrt((abs(rows) ** 2).sum(axis=-1, keepdims=True) + 1e-5 * rows.shape[-1])
    )


def _slopes(patches: Array) -> Array:
    """Return the gradients, as dx + i dy, of all but the outermost pixels."""
    across = patches[..., 1:-1, 2:] - patches[..., 1:-1, :-2]
    return np.asarray((across + 1j * (patches[..., 2:, 1:-1] - patches[..., :-2, 1:-1])) / 2)


def _planes(grey: Array) -> Array:
    """Return the brightness and the strength of its edges."""
    return np.stack([grey, abs(_slopes(np.pad(grey, 1, "edge")))])


class Appearance:
    """One part's templates."""

    def __init__(self, picture: Array, size: complex, max_angle: float) -> None:
        self.cell = _cell_of(size)
        cells = size / self.cell
        steps = math.ceil(max_angle / _TURN_STEP)
        angles = np.linspace(-max_angle, max_angle, 2 * steps + 1)
        self.turns = np.exp(1j * (angles[1:] if max_angle == math.pi else angles))
        self._make_taps(_planes(resize(picture, (PICTURE_SIZE // 2,) * 2)), cells)

        # The fine grid has a rim, so that every point inside it has a slope.
        self.grid = _grid(*(max(2 * round(side), 4) for side in (cells.real, cells.imag)))
        patch = sample(picture, self.grid + (PICTURE_SIZE - 1) / 2 * (1 + 1j))
        inner, slopes = self.grid[1:-1, 1:-1].ravel(), _slopes(patch).ravel()
        self.lighting = np.linalg.qr(np.stack([inner.real**0, inner.real, inner.imag], axis=1))[0]
        self.texture, self.outline = (features[0] for features in self._features(patch[None]))
        swirls = slopes * inner.conj()
        motions = [slopes.real, slopes.imag, swirls.real, swirls.imag]
        changes = np.stack([patch[1:-1, 1:-1].ravel(), *motions, *self.lighting.T], axis=1)
        self.fitter = np.linalg.pinv(changes, 1e-4)[:5]

    def _make_taps(self, planes: Array, cells: complex) -> None:
        window = _grid(2 * _REACH + 1, 2 * _REACH + 1).ravel()
        points = window / self.turns[:, None]
        inside = (abs(points.real) <= cells.real / 2) & (abs(points.imag) <= cells.imag / 2)
        points += (planes.shape[1] - 1) / 2 * (1 + 1j)
        values, counts = np.stack([sample(p, points) for p in planes]), inside.sum(axis=1)
        values -= (values * inside).sum(axis=2, keepdims=True) / counts[:, None]
        self.weights = np.ascontiguousarray(_unit(values * inside)[:, inside], np.float32)
        self.taps = window[inside.nonzero()[1]] + _REACH * (1 + 1j)
        self.starts = np.concatenate([[0], counts.cumsum()])

    def _features(self, patches: Array) -> tuple[Array, Array]:
        """Return the texture, less any even slope of the light, and the edges, less their sign."""
        shades = patches[:, 1:-1, 1:-1].reshape(len(patches), -1)
        slopes = _slopes(patches).reshape(shades.shape)
        edges = slopes**2 / (abs(slopes) + 1e-9)
        return _unit(shades - shades @ self.lighting @ self.lighting.T), _unit(edges)

    def correlations(self, grey: Array, context: nk.Context) -> tuple[Array, Array]:
        """Return each place's best coarse score, from -2 to 2, and the turn that gives it."""
        height, width = grey.shape
        spare = -width % _BLOCK
        margins = (0, 0), (_REACH, _REACH), (_REACH, _REACH + spare)
        planes = np.pad(_planes(grey), margins, "edge").astype(np.float32, copy=False)
        offsets = (self.taps.imag * planes.shape[2] + self.taps.real).astype(np.int64)
        scores = np.empty((height, width + spare), np.float32)
        turns = np.empty(scores.shape, np.int32)
        arrays = planes, self.starts, offsets, self.weights, scores, turns
        rows = max(1, _PLACES_AT_ONCE // width)
        context.map_chunks(lambda *span: _kernels.correlate(*arrays, *span), height, rows)
        return scores[:, :width], turns[:, :width]

    def scan(
        self, scene: Scene, scales: tuple[float, float], count: int, context: nk.Context
    ) -> Array:
        """Return up to ``count`` rough poses, (k, 2), at the best peaks of the coarse score."""
        if not scene.grey.size:
            return np.zeros((0, 2), complex)
        finest, coarsest = level_of(self.cell * np.array(scales))
        peaks, poses = [], []
        for number in range(finest, coarsest + 1):
            scores, turns = self.correlations(scene.level(number), context)
            y, x = np.nonzero((scores == ndimage.maximum_filter(scores, 5)) & (scores > 0))
            zooms = self.turns[turns[y, x]] * 2 ** (number / LEVELS_IN_AN_OCTAVE) / self.cell
            peaks.append(scores[y, x])
            poses.append(np.stack([scene.from_level(x + 1j * y, number), zooms], axis=1))
        return np.concatenate(poses)[np.argsort(-np.concatenate(peaks), kind="stable")[:count]]

    def fit(self, scene: Scene, poses: Array) -> tuple[Array, Array]:
        """Return the best pose near each one given, and its likeness, which is at most 1.

        The steps are Baker and Matthews' inverse compositional ones.
        """
        best, likeness = poses.copy(), np.full(len(poses), -np.inf)
        centres, zooms = poses.T
        for _ in range(_FITTING_ROUNDS if len(poses) else 0):
            steps = zooms * self.cell / 2
            points = centres[:, None, None] + steps[:, None, None] * self.grid
            patches = scene.sample(points, abs(steps))
            texture, outline = self._features(patches)
            found = (texture @ self.texture + (outline @ self.outline.conj()).real) / 2
            better = found > likeness
            best[better], likeness[better] = np.stack([centres, zooms], 1)[better], found[better]
            gain, *motion = self.fitter @ patches[:, 1:-1, 1:-1].reshape(len(poses), -1).T
            dx, dy, growth, turn = motion / np.maximum(gain, 1e-3)
            change = 1 + growth.clip(-0.06, 0.06) + 1j * turn.clip(-0.1, 0.1)
            zooms = zooms / change
            centres = centres - steps / change * (dx.clip(-1.5, 1.5) + 1j * dy.clip(-1.5, 1.5))
        return best, likeness
