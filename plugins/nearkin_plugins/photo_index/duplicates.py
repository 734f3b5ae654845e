"""Groups of duplicates, in three rounds. Only each group's largest photo goes on to the next.

Thumbnails propose the pairs. A member is always compared with its group's largest photo itself, so
no chain of small steps joins two different pictures.
"""

import filecmp
import os
import stat
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.files import PathLike
from nearkin_plugins.kernels.vocabulary import unit_rows
from nearkin_plugins.photo_index import copies, sheet
from nearkin_plugins.photo_index.describing import (
    BYTES,
    DIGEST,
    HEIGHT,
    MODIFIED,
    WIDTH,
    digest_of,
    stamp_of,
)
from nearkin_plugins.photo_index.segments import Segment, State

Kind: TypeAlias = Literal["identical", "copy", "similar"]

_HEADINGS = {
    "identical": "Identical files",
    "copy": "Resized or re-encoded copies",
    "similar": "Similar shots: different pictures, so look before you delete",
}
_NEIGHBOURS = 12
_LEAST_CORRELATION = 0.8  # of two layouts, for the pair to be looked at
_MOST_THUMBNAIL_LEVELS = 12  # between a copy's thumbnail and its original's
_LEAST_INLIERS, _LEAST_INLIER_SHARE = 15, 0.15
# Where there are no keypoints to match, thumbnails decide, if they have this much contrast.
_LEAST_CONTRAST, _SIMILAR_CORRELATION = 8, 0.97


@attrs.frozen
class DuplicateGroup:
    """Photos that each match ``largest``: the one with the most pixels, and then the most bytes.

    Attributes
    ----------
    kind
        ``"identical"`` for the same bytes; ``"copy"`` for the same picture, resized or re-encoded;
        ``"similar"`` for another shot or an edit, with much the same framing.
    """

    kind: Kind
    largest: Path
    others: tuple[Path, ...]


class Duplicates(list[DuplicateGroup]):
    """Groups of duplicates: identical files first, then copies, then similar shots.

    Attributes
    ----------
    stale
        The photos that were left out, since they are missing or have changed.
    """

    def __init__(self, groups: Iterable[DuplicateGroup] = ()) -> None:
        super().__init__(groups)
        self.stale: list[Path] = []
        self._cards: dict[Path, sheet.Card] = {}

    def save(self, path: PathLike) -> None:
        """Write an HTML sheet of thumbnails, which needs no other file."""
        rows = [
            (_HEADINGS[group.kind], [self._cards[each] for each in (group.largest, *group.others)])
            for group in self
        ]
        sheet.write(path, f"Duplicates: {len(self)} groups, each with its largest first", rows)


class _Photo(NamedTuple):
    path: Path
    segment: Segment
    row: int

    @property
    def facts(self) -> list[int]:
        return self.segment.facts[self.row].tolist()  # type: ignore[no-any-return]

    @property
    def size(self) -> tuple[int, int]:
        return self.facts[WIDTH], self.facts[HEIGHT]

    @property
    def thumbnail(self) -> Array:
        return np.asarray(self.segment.arrays["thumbnails"][self.row], np.float32)

    def card(self) -> sheet.Card:
        note = f"{self.size[0]} x {self.size[1]}, {self.facts[BYTES] / 1000:,.0f} kB"
        return sheet.Card(self.path, self.segment.names[self.row], note)


def _current(state: State, context: nk.Context) -> tuple[list[_Photo], list[Path]]:
    """Return the photos that are as they were indexed, largest first, and the paths of the rest.

    A link is no duplicate of its file: deleting the file would lose both. So each file counts once,
    and only under a name that is its own.
    """
    files: dict[object, _Photo] = {}
    stale = []
    for name, segment, row in sorted(state, key=lambda item: item[0]):
        context.check()
        photo = _Photo(state.root / name, segment, row)
        try:
            status = os.lstat(photo.path)
            if stat.S_ISLNK(status.st_mode):
                continue
            if stamp_of(status) == photo.facts[: MODIFIED + 1] or (
                digest_of(str(photo.path), context) == photo.facts[DIGEST]
            ):
                files.setdefault((status.st_dev, status.st_ino) if status.st_ino else name, photo)
                continue
        except (nk.InputError, OSError):
            pass
        stale.append(photo.path)

    def rank(photo: _Photo) -> tuple[int, ...]:
        facts = photo.facts
        return -facts[WIDTH] * facts[HEIGHT], -facts[BYTES], facts[MODIFIED], len(photo.path.name)

    return sorted(files.values(), key=rank), stale


def _layouts(photos: Sequence[_Photo]) -> Array:
    """Return 8 x 8 brightness, centred and of length 1, whose dot products are correlations."""
    layouts = np.array([p.thumbnail.reshape(8, 2, 8, 6).mean(axis=(1, 3)).ravel() for p in photos])
    return unit_rows(layouts - layouts.mean(axis=1, keepdims=True))


def _links(photos: Sequence[_Photo], context: nk.Context) -> list[set[int]]:
    """Return, for each photo, some others that are laid out most like it."""
    layouts = _layouts(photos)
    distances, nearest = nk.build_index(layouts, "dot").search(
        layouts, _NEIGHBOURS, context=context
    )
    links: list[set[int]] = [set() for _ in photos]
    for row, column in np.argwhere(distances <= -_LEAST_CORRELATION).tolist():
        links[row].add(int(nearest[row, column]))
        links[nearest[row, column]].add(row)
    return links


def _same_bytes(photos: Sequence[_Photo]) -> list[set[int]]:
    """Return links from the first photo with each hash to the others."""
    links: list[set[int]] = [set() for _ in photos]
    firsts: dict[tuple[int, ...], int] = {}
    for row, photo in enumerate(photos):
        links[firsts.setdefault(tuple(photo.facts[DIGEST]), row)].add(row)
    return links


def _groups(
    photos: Sequence[_Photo],
    links: Sequence[set[int]],
    matches: Callable[[_Photo, _Photo], bool],
    label: str,
    context: nk.Context,
) -> list[list[_Photo]]:
    """Let each photo in turn, unless it is taken, take the smaller linked ones that match it."""

    def test(pair: tuple[int, int]) -> bool:
        try:
            return matches(photos[pair[0]], photos[pair[1]])
        except (nk.InputError, OSError):  # A file that cannot be read now is no one's duplicate.
            return False

    groups = []
    taken: set[int] = set()
    with context.task(label, len(photos)) as task, context.pool():
        for head in range(len(photos)):
            task.advance()
            if head in taken:
                continue
            members, tried, frontier = [], {head}, links[head]
            # A member's links are tried too, so a group can be larger than one list of them.
            while rows := sorted(row for row in frontier - tried - taken if row > head):
                verdicts = context.map(test, [(head, row) for row in rows])
                found = [row for row, verdict in zip(rows, verdicts) if verdict]
                members += found
                tried.update(rows)
                frontier = set().union(*(links[row] for row in found))
            taken.update(members)
            groups.append([photos[row] for row in (head, *sorted(members))])
    return groups


def _is_copy(a: _Photo, b: _Photo, context: nk.Context) -> bool:
    (width, height), (other_width, other_height) = a.size, b.size
    # Either side of the smaller may have been rounded by a pixel.
    if abs(width * other_height - height * other_width) > width + height:
        return False
    if np.abs(a.thumbnail - b.thumbnail).max() > _MOST_THUMBNAIL_LEVELS:
        return False
    return copies.is_copy(a.path, b.path, b.size, context)


def _is_similar(a: _Photo, b: _Photo, state: State, context: nk.Context) -> bool:
    layouts = _layouts([a, b])
    if layouts[0] @ layouts[1] < _LEAST_CORRELATION:
        return False
    if state.model.sketcher is None:
        greys = [photo.thumbnail.mean(axis=2).ravel() for photo in (a, b)]
        has_contrast = min(grey.std() for grey in greys) >= _LEAST_CONTRAST
        return bool(has_contrast and np.corrcoef(*greys)[0, 1] >= _SIMILAR_CORRELATION)
    own, other = a.segment.sketch(a.row), b.segment.sketch(b.row)
    least = max(_LEAST_INLIERS, _LEAST_INLIER_SHARE * min(len(own.rows), len(other.rows)))
    return len(state.model.sketcher.match(own, [other], context)[0]) >= least


def find(state: State, similar: bool, context: nk.Context) -> Duplicates:
    """Return the groups."""
    rounds: dict[Kind, Callable[[_Photo, _Photo], bool]] = {
        "identical": lambda a, b: filecmp.cmp(a.path, b.path, shallow=False),
        "copy": lambda a, b: _is_copy(a, b, context),
        "similar": lambda a, b: _is_similar(a, b, state, context),
    }
    result = Duplicates()
    photos, result.stale = _current(state, context)
    for kind, matches in rounds.items():
        if len(photos) < 2 or (kind == "similar" and not similar):
            break
        links = _same_bytes(photos) if kind == "identical" else _links(photos, context)
        groups = _groups(photos, links, matches, f"Finding {kind} photos", context)
        for head, *others in (group for group in groups if len(group) > 1):
            result.append(DuplicateGroup(kind, head.path, tuple(photo.path for photo in others)))
            result._cards |= {photo.path: photo.card() for photo in (head, *others)}
        photos = [group[0] for group in groups]
    return result
