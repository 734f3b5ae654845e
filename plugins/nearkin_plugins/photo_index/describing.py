"""From a photo's file to what an index keeps of it. All of it pickles, for an executor."""

import functools
import os
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeAlias, TypeVar

import attrs
import numpy as np
import xxhash
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.arrays import Array, as_array, as_numbers
from nearkin.batch import attempt_each
from nearkin.io.files import existing_file
from nearkin_plugins.kernels.pyramid import resize
from nearkin_plugins.kernels.reduced import Reduced, read_reduced
from nearkin_plugins.photo_index.sketches import Sketcher

T = TypeVar("T")
R = TypeVar("R")

#: A function from uint8 (H, W, 3) pixels to one vector.
Embed: TypeAlias = Callable[[Array], ArrayLike]

#: The columns of a photo's int64 facts. The time is in nanoseconds.
BYTES, MODIFIED, DIGEST, WIDTH, HEIGHT, FACTS = 0, 1, slice(2, 4), 4, 5, 6
THUMBNAIL = (16, 16, 3)

# A larger photo has enough keypoints without the finest octave, which is most of the work.
_LARGEST_UPSAMPLED = 800
_READ_AT_ONCE = 1 << 20
# Each task carries the encoder, so it has several photos, and only so many tasks wait at once.
_PHOTOS_IN_TASK = 16
_FEWEST_TASKS = 16  # so that a small job is shared out too
_TASKS_AT_ONCE = 64
_embedding = threading.Lock()  # Few networks can be called from two threads.


def stamp_of(status: os.stat_result) -> list[int]:
    """Return the facts that tell, without reading it, whether a file may have changed."""
    return [status.st_size, max(-(2**63), min(status.st_mtime_ns, 2**63 - 1))]


def digest_of(path: str, context: nk.Context) -> list[int]:
    """Return a file's 128-bit hash, as two numbers."""
    state = xxhash.xxh3_128()
    with existing_file(path).open("rb") as file:
        while block := file.read(_READ_AT_ONCE):
            context.check()
            state.update(block)
    return np.frombuffer(state.digest(), "<i8").tolist()  # type: ignore[no-any-return]


def in_colour(pixels: Array) -> Array:
    """Return grey or RGB pixels as a new RGB array."""
    return pixels.copy() if pixels.ndim == 3 else np.dstack([pixels] * 3)


class Seen(NamedTuple):
    """A photo that has been read."""

    facts: list[int]
    thumbnail: Array
    features: nk.Features


class Coded(NamedTuple):
    """All that an index keeps of a photo, but for its name."""

    facts: Sequence[int]
    thumbnail: Array
    signature: nk.Signature
    sketch: Array


@attrs.frozen(eq=False)
class Reader:
    """How photos become features: by an extractor or, where there is none, by ``embed``."""

    extractor: Mapping[str, Any] | None
    max_size: int
    max_features: int
    embed: Embed | None = None

    def features(self, photo: Reduced, context: nk.Context) -> nk.Features:
        """Return the strongest features, or the embedding as a single one."""
        if self.extractor is None:
            return self._embedded(photo)
        extractor = self.extractor
        if extractor["method"] == "sift":
            extractor = {"upsample": max(photo.pixels.shape) < _LARGEST_UPSAMPLED, **extractor}
        found = photo.features(extractor, context)
        most = self.extractor.get("max_features") or self.max_features
        if len(found) <= most or found.scores is None:
            return found
        return found.take(np.sort(np.argsort(-found.scores, kind="stable")[:most]))

    def _embedded(self, photo: Reduced) -> nk.Features:
        if self.embed is None:
            raise nk.InputError(
                "this index was made with embed=, and functions are not saved: in Python, set "
                "index.embed to the same function"
            )
        with _embedding:
            given = as_numbers(self.embed(in_colour(photo.pixels)), "the result of embed")
        vector = as_array(np.atleast_1d(given.squeeze()), "the result of embed", None, ("n",))
        return nk.Features(np.zeros((1, 2)), vector[None].copy(), "cosine", photo.size)

    def __call__(self, path: str, context: nk.Context) -> Seen | str:
        """Return a photo's features, or why its file cannot be read."""
        try:
            # The stamp comes first, so that the next update sees a change made while reading.
            facts = [*stamp_of(os.stat(existing_file(path))), *digest_of(path, context)]
            photo = read_reduced(path, self.max_size, context)
            thumbnail = in_colour(resize(photo.pixels, THUMBNAIL))
        except nk.CancelledError:
            raise
        except Exception as error:  # Decoders fail in many ways, and one file must not end a run.
            return str(error) or type(error).__name__
        return Seen([*facts, *photo.size], thumbnail, self.features(photo, context))


@attrs.frozen(eq=False)
class Model:
    """All that an index has learnt. It has no sketcher if it does not re-rank.

    Attributes
    ----------
    photos
        The number of photos with keypoints that the encoder was made for.
    key
        The name of the encoder's file.
    """

    reader: Reader
    encoder: nk.Encoder
    sketcher: Sketcher | None
    photos: int
    key: str = attrs.field(factory=lambda: os.urandom(8).hex())

    @property
    def sketch_width(self) -> int:
        """The bytes kept of each keypoint."""
        return self.sketcher.width if self.sketcher else 0

    def __call__(self, photo: str | Seen, context: nk.Context) -> Coded | str:
        """Return what to keep of a path or of a photo already read, or why it cannot be read."""
        seen = self.reader(photo, context) if isinstance(photo, str) else photo
        if isinstance(seen, str):
            return seen
        signature = self.encoder.encode(seen.features, context=context)
        nothing = np.empty((0, 0), np.uint8)
        sketch = self.sketcher.sketch(seen.features) if self.sketcher else nothing
        return Coded(seen.facts, seen.thumbnail, signature, sketch)


def _several(
    function: Callable[[T, nk.Context], R], items: Sequence[T], context: nk.Context
) -> list[R]:
    return [function(item, context) for item in items]


def each(
    function: Callable[[T, nk.Context], R],
    items: Sequence[T],
    context: nk.Context,
    executor: Executor | None,
    label: str,
) -> Generator[R, None, None]:
    """Yield ``function`` of each item, in order, holding only a bounded number of results."""
    size = 1 if executor is None else min(_PHOTOS_IN_TASK, len(items) // _FEWEST_TASKS or 1)
    tasks = [items[start : start + size] for start in range(0, len(items), size)]
    work = functools.partial(_several, function)
    window = _TASKS_AT_ONCE * (context.workers if executor is None else 1)
    with context.task(label, len(items)) as progress:
        for start in range(0, len(tasks), window):
            for results in attempt_each(work, tasks[start : start + window], context, executor):
                if isinstance(results, Exception):
                    raise results
                progress.advance(len(results))
                yield from results
