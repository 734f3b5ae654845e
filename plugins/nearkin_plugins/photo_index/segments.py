"""An index's photos, in runs that never change once they are made.

New photos make a new segment, and small segments merge as the digits of a counter do. Removing or
moving a photo changes only its name, which is kept apart from the bulky arrays.
"""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np
import xxhash

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.vocabulary import expect
from nearkin_plugins.photo_index.describing import FACTS, HEIGHT, THUMBNAIL, WIDTH, Coded, Model
from nearkin_plugins.photo_index.sketches import Sketch

#: Merging holds a segment in memory, which this bounds.
LARGEST = 4096
# From here on, segments may be twice that, since scoring gains by fewer and longer lists.
_MANY_PHOTOS = 16_000
_GALLERY = "gallery."


def _checksum(rows: Array) -> int:
    return xxhash.xxh3_64_intdigest(rows.tobytes())


@attrs.frozen(eq=False)
class Segment:
    """Some photos.

    Attributes
    ----------
    key
        The name of its files.
    names, facts
        For each photo. The name of a removed one is empty.
    arrays
        The gallery's, the thumbnails, and where each photo's sketch starts, with its checksum.
    sketches
        All photos' rows. They are most of an index, so each is checked only when it is read.
    """

    key: str
    names: tuple[str, ...]
    facts: Array
    arrays: Mapping[str, Array]
    sketches: Array
    gallery: nk.Gallery

    @classmethod
    def of(
        cls,
        key: str,
        names: Sequence[str],
        facts: Array,
        arrays: Mapping[str, Array],
        model: Model,
    ) -> "Segment":
        """Return a segment, once its arrays, ``"sketches"`` among them, prove consistent."""
        count = len(names)
        own = {name: array for name, array in arrays.items() if name != "sketches"}
        starts = expect(own, "starts", np.int64, count + 1)
        expect(own, "checksums", np.uint64, count)
        expect(own, "thumbnails", np.uint8, count, *THUMBNAIL)
        sketches = expect(arrays, "sketches", np.uint8, starts[-1], model.sketch_width)
        if facts.shape != (count, FACTS) or facts[:, WIDTH:].min() < 1:
            raise ValueError("its photos' sizes are out of range")
        packed = {n.removeprefix(_GALLERY): a for n, a in own.items() if n.startswith(_GALLERY)}
        return cls(key, tuple(names), facts, own, sketches, model.encoder.gallery(packed, count))

    @classmethod
    def pack(cls, photos: Mapping[str, Coded], model: Model, context: nk.Context) -> "Segment":
        """Return the segment of one or more photos, given by name."""
        facts, thumbnails, signatures, sketches = zip(*photos.values())
        arrays = {_GALLERY + n: a for n, a in model.encoder.pack(signatures, context).items()}
        arrays["thumbnails"] = np.array(thumbnails)
        arrays["starts"] = np.cumsum([0, *map(len, sketches)])
        arrays["checksums"] = np.array(list(map(_checksum, sketches)), np.uint64)
        arrays["sketches"] = np.concatenate(sketches)
        return cls.of(os.urandom(8).hex(), list(photos), np.array(facts, np.int64), arrays, model)

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        """The row of each photo that has not been removed."""
        return {name: row for row, name in enumerate(self.names) if name}

    @functools.cached_property
    def removed(self) -> Array:
        """The rows of the others."""
        return np.array([row for row, name in enumerate(self.names) if not name], np.int64)

    def __len__(self) -> int:
        return len(self.names) - len(self.removed)

    def sketch(self, row: int) -> Sketch:
        """Return a photo's keypoints."""
        rows = self.sketches[self.arrays["starts"][row] : self.arrays["starts"][row + 1]]
        if _checksum(rows) != self.arrays["checksums"][row]:
            raise nk.FormatError(f"{self.key}.sketches.nk is damaged; index the photos again")
        return Sketch(rows, (int(self.facts[row, WIDTH]), int(self.facts[row, HEIGHT])))

    def photos(self) -> dict[str, Coded]:
        """Return what :meth:`pack` was given, less the removed photos."""
        signatures, thumbnails = self.gallery.signatures(), self.arrays["thumbnails"]
        return {
            name: Coded(self.facts[row], thumbnails[row], signatures[row], self.sketch(row).rows)
            for name, row in self.rows.items()
        }

    def edited(self, edits: Mapping[str, tuple[str, Sequence[int]]]) -> "Segment":
        """Return the segment with some photos given a new name, and new leading facts."""
        own = edits.keys() & self.rows.keys()
        if not own:
            return self
        names, facts = list(self.names), self.facts.copy()
        for name in own:
            row = self.rows[name]
            names[row], leading = edits[name]
            facts[row, : len(leading)] = leading
        return attrs.evolve(self, names=tuple(names), facts=facts)


@attrs.frozen(eq=False)
class State:
    """An index at one moment. A change makes a new one, so searches in other threads go on.

    Attributes
    ----------
    root
        Names are relative to it, with ``/``. A photo outside it has its full path as its name.
    follows_root
        Whether updates look for new photos there.
    """

    root: Path
    follows_root: bool
    model: Model
    segments: tuple[Segment, ...] = ()

    def __len__(self) -> int:
        return sum(map(len, self.segments))

    def __iter__(self) -> Iterator[tuple[str, Segment, int]]:
        return ((name, each, row) for each in self.segments for name, row in each.rows.items())

    def facts_of(self, name: str) -> Array | None:
        """Return a photo's facts, or None if it is not in the index."""
        return next((s.facts[s.rows[name]] for s in self.segments if name in s.rows), None)

    def edited(
        self, edits: Mapping[str, tuple[str, Sequence[int]]], context: nk.Context
    ) -> "State":
        """Return the state after :meth:`Segment.edited`. A segment left half empty is remade."""
        segments = (segment.edited(edits) for segment in self.segments)
        kept = tuple(
            s if 2 * len(s) > len(s.names) else Segment.pack(s.photos(), self.model, context)
            for s in filter(len, segments)
        )
        return attrs.evolve(self, segments=kept)

    def without(self, names: Sequence[str], context: nk.Context) -> "State":
        """Return the state with none of these photos."""
        return self.edited(dict.fromkeys(names, ("", ())), context)

    def with_photos(self, photos: Mapping[str, Coded], context: nk.Context) -> "State":
        """Return the state with these photos, in place of any that had their names."""
        segments, merged = list(self.without(list(photos), context).segments), dict(photos)
        largest = LARGEST * (1 if len(self) < _MANY_PHOTOS else 2)
        while segments and len(segments[-1]) < min(1.5 * len(merged), largest + 1 - len(merged)):
            context.check()
            merged = segments.pop().photos() | merged
        return attrs.evolve(self, segments=(*segments, Segment.pack(merged, self.model, context)))
