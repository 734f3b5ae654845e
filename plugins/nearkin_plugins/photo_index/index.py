"""``PhotoIndex``: the public face of the plugin."""

import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Self

import attrs
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.kinds.encoders import EncoderChoice
from nearkin.kinds.features import ExtractorChoice
from nearkin.options import convert
from nearkin.storage import MANIFEST
from nearkin_plugins.photo_index import building, changes, duplicates, folder, search
from nearkin_plugins.photo_index.building import Work
from nearkin_plugins.photo_index.changes import Changes
from nearkin_plugins.photo_index.describing import Embed, Seen
from nearkin_plugins.photo_index.duplicates import Duplicates
from nearkin_plugins.photo_index.search import Hits
from nearkin_plugins.photo_index.segments import State
from nearkin_plugins.photo_index.settings import Settings, at_least

Paths = PathLike | Sequence[PathLike]

_OUTGROWN = 8
_LARGEST_WORTH_RETRAINING = 30_000  # From here on, the vocabulary is about as large as it gets.


def _place(path: PathLike) -> Path:
    return Path(os.path.abspath(convert(path, Path, "the index's folder")))


class PhotoIndex:
    """Photos made searchable. Make one with :meth:`build`, and open one with :func:`nearkin.load`.

    No call changes or deletes a photo. A change to the index reaches its folder only through
    :meth:`save` or ``out=``. Any number of threads may search, even while another changes it.

    Attributes
    ----------
    changes
        What the latest :meth:`build`, :meth:`add`, :meth:`update` or :meth:`retrain` did.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._revisions: dict[str, str] = {}  # of each folder that it came from or went to
        self._writing = threading.RLock()
        self.changes = Changes()

    @classmethod
    def build(
        cls,
        photos: Paths,
        *,
        out: PathLike | None = None,
        overwrite: bool = False,
        extractor: ExtractorChoice = "auto",
        encoder: EncoderChoice = "auto",
        vocabulary: nk.Encoder | PathLike | None = None,
        embed: Embed | None = None,
        max_size: int | None = None,
        max_features: int | None = None,
        rerank: bool | None = None,
        executor: Executor | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
    ) -> Self:
        """Index the photos in a folder, at any depth, or a list of photos.

        Parameters
        ----------
        out, overwrite
            A folder to save to as the work goes on. If it holds an index of the same photos and
            settings, that is brought up to date, which resumes an interrupted run. Any other index
            there is an error, unless ``overwrite`` is set.
        extractor, encoder
            The methods; by default ``sift`` and ``asmk``.
        vocabulary
            An encoder, its file or another index's folder, to use in place of learning one.
        embed
            A function from uint8 (H, W, 3) pixels to one vector, in place of local features.
        max_size, max_features
            The longest side that photos are reduced to, and the keypoints kept of each; by default
            1,024 and 1,000.
        rerank
            False keeps no keypoints, which leaves a third of the size and no re-ranking.
        executor
            Reads and encodes the photos. Its workers must see them under the same paths.

        Examples
        --------
        >>> index = PhotoIndex.build(["left.png", "photo.png"])
        >>> index.search("right.png", top=1)[0].name
        'left.png'
        """
        work = Work(nk.Context.of(context, seed, threads, progress), executor)
        settings = Settings.of(
            extractor, encoder, vocabulary, embed, max_size, max_features, rerank
        )
        paths = changes.as_paths(photos)
        if isinstance(photos, str | os.PathLike) and not paths[0].exists():
            raise nk.InputError(f"{os.fspath(photos)} does not exist")
        if not paths:
            raise nk.InputError("photos is empty; wanted a folder, or the paths of photos")
        follows = changes.is_one_folder(paths)
        root = Path(os.path.commonpath([p if p.is_dir() else p.parent for p in paths]))
        if out is not None:
            folder.check_writable(_place(out))
            if not convert(overwrite, bool, "overwrite") and (_place(out) / MANIFEST).exists():
                index: Self = nk.load(out)
                settings.require_same(index._state, paths, out)
                if embed is not None:
                    index.embed = embed
                index._refresh(index._state, paths, follows, False, out, work)
                return index
        names, others = changes.names_in(paths, root)
        model, sample = building.learn(*settings.for_learning(), root, names, work)
        index = cls(State(root, follows, model))
        index._take(names, sample, Changes(other_files=others), out, work)
        return index

    def _take(
        self,
        names: Sequence[str],
        sample: dict[str, Seen | str],
        done: Changes,
        out: PathLike | None,
        work: Work,
        scratch: Path | None = None,
    ) -> Changes:
        """Read photos into the index, and move each batch out of memory."""
        self.changes = done
        if len(self) + len(names) > changes.MOST_PHOTOS:
            raise nk.TooLargeError(f"an index holds at most {changes.MOST_PHOTOS:,} photos")
        is_saved = False
        for batch in building.batches(self._state, names, sample, done, work):
            state = self._state.with_photos(batch, work.context)
            self._state = folder.spilled(state, scratch) if out is None else state
            if out is not None:
                self.save(out)
                is_saved = True
        if out is not None and not is_saved:
            self.save(out)
        return done

    def _refresh(
        self,
        state: State,
        paths: Sequence[Path],
        prune: bool,
        force: bool,
        out: PathLike | None,
        work: Work,
    ) -> Changes:
        """Take in what is new or changed among the paths; with ``prune``, among all photos too."""
        if out is not None:
            folder.check_writable(_place(out))
        names, others = changes.names_in(paths, state.root)
        if prune:
            names = sorted({*names, *(name for name, *_ in state)})
        done = Changes(other_files=others)
        surveyed, unread = changes.survey(state, names, prune, done, work.context)
        if not convert(force, bool, "force"):
            changes.refuse_mass_removal(state, done)
        self._state = surveyed
        return self._take(unread, {}, done, out, work)

    def add(
        self,
        photos: Paths,
        *,
        out: PathLike | None = None,
        executor: Executor | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
    ) -> Changes:
        """Add photos, or folders of them. One already in the index is read only if it changed."""
        work = Work(nk.Context.of(context, seed, threads, progress), executor)
        paths = changes.as_paths(photos)
        if missing := [path for path in paths if not os.path.lexists(path)]:
            raise nk.InputError(f"{missing[0]} does not exist")
        with self._writing:
            return self._refresh(self._state, paths, False, False, out, work)

    def remove(self, photos: Paths, *, context: nk.Context | None = None) -> None:
        """Take photos out of the index, by path or by name, or by the path of their subfolder.

        If one is not in it, none is removed. A photo that is still in the indexed folder comes
        back with the next :meth:`update`.
        """
        is_one = isinstance(photos, str | os.PathLike) or not isinstance(photos, Iterable)
        given: list[Any] = [photos] if is_one else list(photos)  # type: ignore[arg-type]
        with self._writing:
            state, names = self._state, []
            for photo, path in zip(given, changes.as_paths(given)):
                spellings = changes.name_of(path, state.root), Path(photo).as_posix()
                known = [name for name in spellings if state.facts_of(name) is not None][:1]
                if not known:
                    within = f"{spellings[0]}/"
                    known = [name for name, *_ in state if name.startswith(within)]
                if not known:
                    raise nk.InputError(f"{os.fspath(photo)} is not in the index")
                names += known
            self._state = state.without([*dict.fromkeys(names)], nk.Context.of(context))

    def update(
        self,
        root: PathLike | None = None,
        *,
        out: PathLike | None = None,
        force: bool = False,
        executor: Executor | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
    ) -> Changes:
        """Take in what has changed on disk. An index made from a list looks for no new photos.

        Parameters
        ----------
        root
            Where the photos' folder now is, if it has moved.
        out
            A folder to save to as the work goes on.
        force
            Go on even if all the photos are gone, or over 100 and over half of them.
        """
        work = Work(nk.Context.of(context, seed, threads, progress), executor)
        with self._writing:
            state = self._state
            if root is not None:
                state = attrs.evolve(state, root=changes.as_paths([root])[0])
            changes.require_root(state.root)
            paths = [state.root] if state.follows_root else []
            return self._refresh(state, paths, True, force, out, work)

    def retrain(
        self,
        *,
        out: PathLike | None = None,
        encoder: EncoderChoice | None = None,
        executor: Executor | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
    ) -> Changes:
        """Learn a vocabulary sized to the photos now in the index, and read them all again.

        The index stays as it was until that is done, and then goes to ``out`` if given. A photo
        that is missing is an error: :meth:`update` first. ``encoder`` changes the method.
        """
        work = Work(nk.Context.of(context, seed, threads, progress), executor)
        with self._writing:
            state, old = self._state, self._state.model
            changes.require_root(state.root)
            scratch = None
            if out is not None:
                folder.check_writable(scratch := _place(out))
                scratch.mkdir(parents=True, exist_ok=True)
            names = sorted(name for name, *_ in state)
            if missing := [name for name in names if not os.path.isfile(state.root / name)]:
                raise nk.InputError(
                    f"{len(missing):,} photos are missing, such as {missing[0]}; update first"
                )
            method, rerank = encoder or old.encoder.choice, old.sketcher is not None
            model, sample = building.learn(old.reader, method, rerank, state.root, names, work)
            fresh = PhotoIndex(attrs.evolve(state, model=model, segments=()))
            done = fresh._take(names, sample, Changes(), None, work, scratch)
            self._state = fresh._state
            self.changes = Changes(
                changed=done.added, removed=[*done.skipped], skipped=done.skipped
            )
            if out is not None:
                self.save(out)
            return self.changes

    def search(
        self,
        image: nk.ImageLike,
        top: int = 10,
        *,
        region: ArrayLike | None = None,
        shortlist: int = 20,
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
    ) -> Hits:
        """Return up to ``top`` photos that show what ``image`` does, best first.

        Parameters
        ----------
        region
            (left, top, right, bottom), in the query's own upright pixels: search for that part.
        shortlist
            How many of the best to re-rank by their geometry; 0 for none.
        """
        context = nk.Context.of(context, seed, threads, progress)
        top, shortlist = at_least(top, 1, "top"), at_least(shortlist, 0, "shortlist")
        return search.search(self._state, image, top, region, shortlist, context)

    def duplicates(
        self,
        *,
        similar: bool = True,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
    ) -> Duplicates:
        """Group identical files, then copies, then, if asked, ``similar`` shots."""
        context = nk.Context.of(context, None, threads, progress)
        changes.require_root(self.root)
        return duplicates.find(self._state, convert(similar, bool, "similar"), context)

    def __len__(self) -> int:
        return len(self._state)

    def __repr__(self) -> str:
        return f"PhotoIndex({self.encoder.method!r}, {len(self)} photos in {str(self.root)!r})"

    @property
    def root(self) -> Path:
        """The folder that the photos' names are relative to."""
        return self._state.root

    @property
    def paths(self) -> list[Path]:
        """The photos in the index, sorted."""
        return sorted(self.root / name for name, *_ in self._state)

    @property
    def encoder(self) -> nk.Encoder:
        """The vocabulary, which can be saved or passed to another :meth:`build`."""
        return self._state.model.encoder

    @property
    def outgrown(self) -> bool:
        """Whether it has so many more photos than its vocabulary was made for as to retrain."""
        photos = self._state.model.photos
        has_room = bool(self.encoder.arrays) and photos < _LARGEST_WORTH_RETRAINING
        return has_room and len(self) > _OUTGROWN * photos

    @property
    def embed(self) -> Embed | None:
        """The function given to :meth:`build`. It is not saved, so set it after loading."""
        return self._state.model.reader.embed

    @embed.setter
    def embed(self, function: Embed) -> None:
        with self._writing:
            model = self._state.model
            if model.reader.extractor is not None or not callable(function):
                raise nk.InputError("embed must be a function, on an index that was made with one")
            model = attrs.evolve(model, reader=attrs.evolve(model.reader, embed=function))
            self._state = attrs.evolve(self._state, model=model)

    def save(self, path: PathLike) -> None:
        """Write the index to a folder, for :func:`nearkin.load`. Only what is new is written."""
        with self._writing:
            place, real = _place(path), os.path.realpath(_place(path))
            expected = self._revisions.get(real)
            self._state, self._revisions[real] = folder.save(self._state, place, expected)

    @classmethod
    def restore(cls, contents: saved.Saved) -> Self:
        """Return the index that a saved manifest stands for."""
        state, revision = folder.restore(contents)
        index = cls(state)
        index._revisions[os.path.realpath(contents.path.parent)] = revision
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        return PhotoIndex, (self._state,)


def search_photos(
    index: PhotoIndex,
    image: nk.ImageLike,
    top: int = 10,
    *,
    region: ArrayLike | None = None,
    shortlist: int = 20,
    context: nk.Context | None = None,
) -> Hits:
    """Return the photos that show what a query does: :meth:`PhotoIndex.search`, for pipelines."""
    return index.search(image, top, region=region, shortlist=shortlist, context=context)


def find_duplicates(
    index: PhotoIndex, *, similar: bool = True, context: nk.Context | None = None
) -> Duplicates:
    """Return the groups of duplicates: :meth:`PhotoIndex.duplicates`, for pipelines."""
    return index.duplicates(similar=similar, context=context)
