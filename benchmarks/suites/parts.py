"""Finding an object by its parts.

The scenes are composed, by `examples/find_parts.py`: six parts of scikit-image's motorcycle are
pasted into the 400 photos of `ukbench`, at 640 x 480. In 200 they stand as a motorcycle, turned by
up to 40 degrees and scaled by 0.8 to 1.25; in the other 200 they are scattered. In all, each part
is also jittered by 8% of its size, turned by up to 15 degrees, resized by up to 5%, relit and given
noise. The settings are the defaults, which search every angle. The time includes composing.
"""

import numpy as np

from benchmarks.harness import US, Row, data, duration, race
from examples import find_parts

PEERS = []


def _outcomes(backgrounds):
    scenes = find_parts.trial(find_parts.motorcycle(), find_parts.BOXES, backgrounds, 200)
    return [(found.score, np.hypot(*(found.centres - truth).T)) for _, truth, found in scenes]


def bench_composed():
    backgrounds = sorted(data("ukbench").glob("*.jpg"))
    timing = race({US: lambda: _outcomes(backgrounds)}, rounds=1, warm_up=False)[US]
    scores, errors = zip(*timing.result)
    area = find_parts.roc(scores[::2], scores[1::2])[2]
    yield Row(
        "`PartModel`, 400 composed scenes",
        f"ROC area **{area:.3f}**; {duration(timing.seconds / len(scores))} a scene",
        f"{np.mean(np.array(errors[::2]) < 3):.1%} of a whole object's parts placed within 3 px",
        "0.95",
        bool(area >= 0.95),
    )
