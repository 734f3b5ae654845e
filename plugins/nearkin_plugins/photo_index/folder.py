"""A saved index: a folder of files that are written once, and a manifest that names them.

========================  ====================================================================
``manifest.nk``           The root, the settings, and each photo's name, size, time and hash
``KEY.encoder.nk``        The encoder, which ``nearkin.load`` also opens
``KEY.photos.nk``         A segment's signatures and thumbnails
``KEY.sketches.nk``       Its keypoints, for re-ranking
========================  ====================================================================

Saving writes the files that the folder lacks, replaces the manifest, and only then deletes what
the manifest no longer names. So a run that is killed at any point leaves a whole index.
"""

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io import mapped, saved
from nearkin.options import convert
from nearkin.storage import MANIFEST
from nearkin_plugins.kernels.vocabulary import expect
from nearkin_plugins.photo_index.describing import FACTS, Model, Reader
from nearkin_plugins.photo_index.segments import Segment, State
from nearkin_plugins.photo_index.sketches import Sketcher

_TAG = "PhotoIndex"
_OURS = re.compile(r"[0-9a-f]{16}\.(encoder|photos|sketches)\.nk|\.[0-9a-f]{12}\.part\.nk")
_LOCK = ".lock"
_LOCK_SECONDS = 600
_WORTH_SPILLING = 1 << 25
_PROBED_PHOTOS = 20


def revision_of(folder: Path) -> str | None:
    """Return what tells one save of an index from the next; None if there is no readable index."""
    try:
        manifest = saved.read(folder / MANIFEST, verify=False)
    except nk.InputError:
        return None
    return str(manifest.metadata.get("revision")) if manifest.tag == _TAG else None


def check_writable(folder: Path) -> None:
    """Raise an error unless the folder is new, is empty, or holds an index or the start of one."""
    if not os.path.lexists(folder) or revision_of(folder):
        return
    if folder.is_dir():
        names = {name for name in os.listdir(folder) if not name.startswith(".")}
        ours = set(filter(_OURS.fullmatch, names))
        if not names or (ours and names <= ours | {MANIFEST}):
            return
    raise nk.InputError(f"{folder} exists and is not a photo index; name a new or empty folder")


def _file(folder: Path, key: str, kind: str) -> Path:
    if not _OURS.fullmatch(name := f"{key}.{kind}.nk"):
        raise ValueError(f"it names a file {name!r}")
    return folder / name


def _read_segment(
    folder: Path, key: str, names: tuple[str, ...], facts: Array, model: Model, verify: bool
) -> Segment:
    arrays = {
        **saved.read(_file(folder, key, "photos"), verify=verify).arrays,
        **saved.read(_file(folder, key, "sketches"), verify=False).arrays,
    }
    return Segment.of(key, names, facts, arrays, model)


def _on_disk(segment: Segment, folder: Path, model: Model) -> Segment:
    """Write a segment unless the folder has it, and return it with its arrays mapped from there."""
    files = {"photos": segment.arrays, "sketches": {"sketches": segment.sketches}}
    if all(_file(folder, segment.key, kind).exists() for kind in files):
        return segment
    for kind, arrays in files.items():
        saved.write(_file(folder, segment.key, kind), f"{_TAG}.{kind}", arrays, {})
    for array in (segment.sketches, *segment.arrays.values()):
        mapped.release(array)
    return _read_segment(folder, segment.key, segment.names, segment.facts, model, False)


def spilled(state: State, folder: Path | None) -> State:
    """Return the state with a large last segment mapped from a nameless file, not in memory."""
    *earlier, last = state.segments
    if sum(a.nbytes for a in (last.sketches, *last.arrays.values())) < _WORTH_SPILLING:
        return state
    with tempfile.TemporaryDirectory(prefix=".", dir=folder, ignore_cleanup_errors=True) as scratch:
        last = _on_disk(last, Path(scratch), state.model)
    return attrs.evolve(state, segments=(*earlier, last))


def _write_manifest(state: State, folder: Path, revision: str) -> None:
    model, segments = state.model, state.segments
    names = "\0".join(name for segment in segments for name in segment.names)
    arrays = {
        "names": np.frombuffer(names.encode("utf-8", "surrogatepass"), np.uint8),
        "facts": np.concatenate([np.empty((0, FACTS), np.int64), *(s.facts for s in segments)]),
        **(model.sketcher.arrays if model.sketcher else {}),
    }
    metadata = {
        "revision": revision,
        "root": state.root.as_posix(),
        "folder": folder.as_posix(),
        "follows_root": state.follows_root,
        "reader": {n: getattr(model.reader, n) for n in ("extractor", "max_size", "max_features")},
        "encoder": model.key,
        "trained_for": model.photos,
        "rerank": model.sketcher is not None,
        "segments": {segment.key: len(segment.names) for segment in segments},
    }
    saved.write(folder / MANIFEST, _TAG, arrays, metadata)


def save(state: State, folder: Path, expected: str | None) -> tuple[State, str]:
    """Save to an absolute path; return the state as mapped from there, and the new revision.

    If a revision is ``expected`` and the folder holds another, nothing is written.
    """
    import filelock

    check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / _LOCK, _LOCK_SECONDS):
        if expected and revision_of(folder) not in (expected, None):
            raise nk.InputError(f"another program has saved {folder} since; open it again")
        model, revision = state.model, os.urandom(8).hex()
        if not (encoder := _file(folder, model.key, "encoder")).exists():
            model.encoder.save(encoder)
        segments = tuple(_on_disk(segment, folder, model) for segment in state.segments)
        _write_manifest(state, folder, revision)
        keys = {model.key, *(segment.key for segment in segments)}
        for name in filter(_OURS.fullmatch, os.listdir(folder)):
            if name.partition(".")[0] not in keys:
                with contextlib.suppress(PermissionError):  # Windows keeps files that are mapped.
                    (folder / name).unlink()
    return attrs.evolve(state, segments=segments), revision


def _root(facts: Mapping[str, Any], folder: Path, names: list[str]) -> Path:
    """Return the saved root; or where it now is, if it was moved or copied with the index."""
    root = Path(facts["root"])
    if folder.as_posix() == facts["folder"]:
        return root
    with contextlib.suppress(ValueError):  # On Windows, no relative path leads to another drive.
        beside = Path(os.path.abspath(folder / os.path.relpath(root, facts["folder"])))
        inside = [name for name in names if name and not os.path.isabs(name)]
        probed = inside[:: len(inside) // _PROBED_PHOTOS + 1]
        if 2 * sum(os.path.isfile(beside / name) for name in probed) > len(probed):
            return beside
    return root


def _reader(extractor: Any, max_size: Any, max_features: Any) -> Reader:
    """Return a saved reader. Its extractor need not be installed until a photo is read."""
    if extractor is not None:
        convert(extractor["method"], str, "the extractor")
        convert(extractor.get("max_features"), int | None, "its max_features")
    sizes = [convert(value, int, "a size") for value in (max_size, max_features)]
    if min(sizes) < 1:
        raise ValueError("a size is under 1")
    return Reader(extractor, sizes[0], sizes[1])


def _restore(manifest: saved.Saved) -> State:
    folder, facts = Path(os.path.abspath(manifest.path.parent)), manifest.metadata
    encoder = nk.Encoder.restore(saved.read(_file(folder, facts["encoder"], "encoder")))
    sketcher = Sketcher.restore(manifest.arrays, encoder) if facts["rerank"] else None
    reader, photos = _reader(**facts["reader"]), int(facts["trained_for"])
    model = Model(reader, encoder, sketcher, photos, facts["encoder"])
    ends = np.cumsum([0, *facts["segments"].values()]).tolist()
    table = expect(manifest.arrays, "facts", np.int64, ends[-1], FACTS)
    names = manifest.arrays["names"].tobytes().decode("utf-8", "surrogatepass").split("\0")
    segments = tuple(
        _read_segment(folder, key, tuple(names[start:stop]), table[start:stop], model, True)
        for key, (start, stop) in zip(facts["segments"], itertools.pairwise(ends))
    )
    return State(_root(facts, folder, names), bool(facts["follows_root"]), model, segments)


def restore(manifest: saved.Saved) -> tuple[State, str]:
    """Return the state that a manifest stands for, and its revision."""
    while True:
        revision = str(manifest.metadata["revision"])
        try:
            return _restore(manifest), revision
        except (nk.InputError, FileNotFoundError):
            # Another program may have saved meanwhile, and deleted files that this manifest names.
            if revision_of(manifest.path.parent) in (revision, None):
                raise
            manifest = saved.read(manifest.path)
