"""The picture of a comparison of indexes."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from nearkin.errors import import_extra

if TYPE_CHECKING:
    from nearkin_plugins.vectors.compare import IndexComparison

_TICKS = (0, 0.5, 0.8, 0.9, 0.95, 0.99, 1)
# Recall is drawn as -log(this - recall), which gives the last few hundredths room.
_PAST_ALL = 1.01


def _stretched(recalls: "list[float] | tuple[float, ...]") -> "np.typing.NDArray[np.float64]":
    return -np.log(_PAST_ALL - np.array(recalls, np.float64))


def draw(comparison: "IndexComparison") -> Image.Image:
    """Return two plots against recall: queries a second, and bytes a vector."""
    figure = import_extra("matplotlib.figure", "plot").Figure((11, 4.6), 100, layout="constrained")
    canvas = import_extra("matplotlib.backends.backend_agg", "plot").FigureCanvasAgg(figure)
    speed, memory = figure.subplots(1, 2, width_ratios=(3, 2))
    curves = itertools.groupby(comparison.points, lambda point: (point.method, point.searcher))
    for ((method, searcher), group), marker in zip(curves, itertools.cycle("os^vD<>")):
        points = list(group)
        recalls = _stretched([point.recall for point in points])
        style = {"marker": marker, "markersize": 4 if len(points) > 1 else 7, "clip_on": False}
        label = f"{method} ({searcher})".replace("$", r"\$")
        speed.plot(recalls, [p.queries_per_second for p in points], label=label, **style)
        memory.plot(recalls, [p.bytes_per_vector for p in points], **style)
    for axes, name in ((speed, "queries a second"), (memory, "bytes a vector")):
        axes.set(xlabel=f"recall at {comparison.k}", ylabel=name, yscale="log")
        axes.set_xticks(_stretched(_TICKS), [f"{tick:g}" for tick in _TICKS])
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.suptitle(comparison.title)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
