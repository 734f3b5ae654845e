"""What an update must do: which files are new, changed, moved or gone."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs

import nearkin as nk
from nearkin.io.files import PathLike
from nearkin.io.folders import list_folder
from nearkin_plugins.photo_index.describing import BYTES, DIGEST, MODIFIED, digest_of, stamp_of
from nearkin_plugins.photo_index.segments import State

MOST_PHOTOS = 1_000_000
_MASS_REMOVAL = 100


@attrs.frozen(repr=False)
class Changes:
    """What a call did to an index. Photos are given by name, which is relative to the root.

    Attributes
    ----------
    added, changed, removed
        The photos that are new, that were read again, and that left the index.
    moved
        Each new name, by the old one. These photos were not decoded again.
    skipped
        Why each file could not be read. A photo that was in the index stays there as it was.
    other_files
        How many files in the folder are not photos, such as videos.
    """

    added: list[str] = attrs.field(factory=list)
    changed: list[str] = attrs.field(factory=list)
    moved: dict[str, str] = attrs.field(factory=dict)
    removed: list[str] = attrs.field(factory=list)
    skipped: dict[str, str] = attrs.field(factory=dict)
    other_files: int = 0

    @property
    def counts(self) -> dict[str, int]:
        """The number of photos of each kind."""
        kinds = "added", "changed", "moved", "removed", "skipped"
        return {kind: len(getattr(self, kind)) for kind in kinds}

    def __repr__(self) -> str:
        return f"Changes({', '.join(f'{kind}={n}' for kind, n in self.counts.items())})"


def as_paths(photos: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return one path or several as absolute ones."""
    is_one = isinstance(photos, str | os.PathLike) or not isinstance(photos, Iterable)
    paths = []
    for path in [photos] if is_one else photos:  # type: ignore[union-attr]
        if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
            raise nk.InputError(f"photos has {path!r:.40}; wanted the paths of files or folders")
        paths.append(Path(os.path.abspath(path)))
    return paths


def is_one_folder(paths: Sequence[Path]) -> bool:
    """Return whether an index of these paths would follow a folder."""
    return len(paths) == 1 and paths[0].is_dir()


def name_of(path: Path, root: Path) -> str:
    """Return the name of an absolute path, which may reach the root by way of a link."""
    if not path.is_relative_to(root):
        real, root = Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(root))
        if not real.is_relative_to(root):
            return path.as_posix()
        path = real
    return path.relative_to(root).as_posix()


def names_in(paths: Sequence[Path], root: Path) -> tuple[list[str], int]:
    """Return the distinct names of files and of the photos in folders, and count other files."""
    names, others = [], 0
    for path in paths:
        if path.is_dir():
            listing, own = list_folder(path), name_of(path / "-", root)[:-1]
            names += [own + name for name in listing.photos]
            others += listing.others
        else:
            names.append(name_of(path, root))
    if len(names) > MOST_PHOTOS:
        raise nk.TooLargeError(f"there are {len(names):,} photos; the limit is {MOST_PHOTOS:,}")
    return list(dict.fromkeys(names)), others


def require_root(root: Path) -> None:
    """Raise an error if the photos' folder is not there."""
    if not root.is_dir():
        raise nk.InputError(
            f"the photos' folder {root} is missing. If it has moved, update the index with its "
            "new place as the root (--root); nothing was changed"
        )


def _digest(state: State, name: str, context: nk.Context) -> tuple[int, ...] | None:
    try:
        return tuple(digest_of(os.path.join(state.root, name), context))
    except (nk.InputError, OSError):
        return None  # Reading the photo will fail too, and say why.


def survey(
    state: State, names: Sequence[str], prune: bool, changes: Changes, context: nk.Context
) -> tuple[State, list[str]]:
    """Apply all that needs no decoding, note it in ``changes``, and return the names to read.

    With ``prune``, a known photo whose file is gone is removed, or moved to a new file that has
    the same bytes.
    """
    edits: dict[str, tuple[str, Sequence[int]]] = {}
    gone: dict[tuple[int, ...], list[str]] = {}
    sizes_gone, new, unread = set(), {}, []
    for name in names:
        context.check()
        facts = state.facts_of(name)
        try:
            stamp = stamp_of(os.stat(os.path.join(state.root, name)))
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
            # A photo outside the root may be on a drive that is unplugged.
            is_away = os.path.isabs(name) and not os.path.isdir(os.path.dirname(name))
            if prune and facts is not None and is_missing and not is_away:
                gone.setdefault(tuple(facts[DIGEST].tolist()), []).append(name)
                sizes_gone.add(int(facts[BYTES]))
            else:
                changes.skipped[name] = f"{state.root / name}: {error.strerror}"
            continue
        if facts is None:
            new[name] = stamp
        elif stamp != facts[: MODIFIED + 1].tolist():
            if stamp[BYTES] == facts[BYTES] and _digest(state, name, context) == (*facts[DIGEST],):
                edits[name] = name, stamp
            else:
                unread.append(name)
    for name, stamp in new.items():
        digest = _digest(state, name, context) if stamp[BYTES] in sizes_gone else None
        if digest and gone.get(digest):
            old = gone[digest].pop(0)
            changes.moved[old], edits[old] = name, (name, stamp)
        else:
            unread.append(name)
    changes.removed.extend(sorted(name for names in gone.values() for name in names))
    return state.edited(edits | dict.fromkeys(changes.removed, ("", ())), context), unread


def refuse_mass_removal(state: State, changes: Changes) -> None:
    """Raise an error if so many photos are gone that a drive is more likely to be unplugged."""
    count = len(changes.removed)
    if count and (count == len(state) or count > max(_MASS_REMOVAL, len(state) / 2)):
        raise nk.InputError(
            f"{count:,} of the {len(state):,} photos are no longer in {state.root}. Is a drive "
            "unplugged? Nothing was changed; to remove them from the index, pass force (--force)"
        )
