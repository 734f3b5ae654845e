"""The folder of shards.

It holds ``shard-TOKEN-N.nk``, each an ordinary saved index of consecutive rows, and a manifest of
the token and the shards' sizes. Each build has a new token and writes the manifest last, so the
earlier shards stay whole until then, and a worker never mistakes an old shard for a new one.
"""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array, as_numbers
from nearkin.batch import attempt_each
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.io.vectors import read_vectors
from nearkin.kinds.index.index import BuilderChoice
from nearkin.kinds.index.structure import merge_neighbors
from nearkin.kinds.index.vectors import Metric
from nearkin.options import convert
from nearkin.storage import MANIFEST

T = TypeVar("T")
R = TypeVar("R")

_SHARD = re.compile(r"shard-[0-9a-f]{12}-\d+\.nk")


def _each(
    function: Callable[[T, nk.Context], R],
    items: Sequence[T],
    context: nk.Context,
    executor: Executor | None,
) -> Iterator[R]:
    """Yield each shard's outcome. One that fails is an error: a partial answer would be wrong."""
    for outcome in attempt_each(function, items, context, executor, "shards"):
        if isinstance(outcome, Exception):
            raise outcome
        yield outcome


def _build_shard(
    settings: dict[str, Any], job: tuple[Path, Array | Path, slice], context: nk.Context
) -> None:
    path, source, rows = job
    vectors = read_vectors(source)[rows] if isinstance(source, Path) else source
    try:
        nk.build_index(vectors, context=context, **settings).save(path)
    except nk.InputError as error:
        raise type(error)(f"in the shard that starts at row {rows.start}: {error}") from error


@functools.lru_cache(maxsize=256)
def _opened(path: Path) -> nk.Index:
    index = nk.load(path)
    if not isinstance(index, nk.Index):
        raise nk.FormatError(f"{path} is not an index")
    return index


def _search_shard(arguments: dict[str, Any], path: Path, context: nk.Context) -> nk.Neighbors:
    return _opened(path).search(context=context, **arguments)


@attrs.frozen(repr=False)
class ShardedIndex:
    """Vectors indexed in several files. Make one with :meth:`build`, or open one with ``nk.load``.

    A vector's id is its row in the input. Workers must see the folder under the same path.
    """

    folder: Path
    sizes: tuple[int, ...]
    _token: str

    def __len__(self) -> int:
        return sum(self.sizes)

    def __repr__(self) -> str:
        return f"ShardedIndex({len(self)} vectors in {len(self.sizes)} shards)"

    @property
    def paths(self) -> list[Path]:
        """The shards' files."""
        return [self.folder / f"shard-{self._token}-{n}.nk" for n in range(len(self.sizes))]

    @property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(self.sizes)]

    @classmethod
    def build(
        cls,
        vectors: ArrayLike | PathLike,
        folder: PathLike,
        shards: int,
        metric: Metric = "l2",
        *,
        method: BuilderChoice = "auto",
        recall: float | None = None,
        k: int = 10,
        executor: Executor | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
        **options: Any,
    ) -> "ShardedIndex":
        """Split vectors into equal shards, and index and save each, as :func:`nearkin.build_index`.

        Parameters
        ----------
        vectors
            (n, dimension); or the path of a file of vectors, of which each worker reads its share.
        folder
            Where to save. Shards that an earlier build left there are replaced.
        executor
            Where the shards are built, in place of this process's threads.
        """
        context = nk.Context.of(context, seed, threads, progress)
        file = Path(vectors).absolute() if isinstance(vectors, str | os.PathLike) else None
        array = as_numbers(read_vectors(file) if file else vectors, "vectors")  # type: ignore[arg-type]
        if array.ndim != 2 or not 1 <= convert(shards, int, "shards") <= max(len(array), 1):
            raise nk.InputError(
                f"cannot make {shards} shards of vectors of shape {array.shape}; wanted "
                "(n, dimension), and 1 to n shards"
            )
        dispatch.candidates("index_builders", method, options)
        folder = Path(folder).absolute()
        if (folder / MANIFEST).exists() and saved.read(folder / MANIFEST).tag != cls.__name__:
            raise nk.InputError(f"{folder} holds another saved object; choose another folder")
        bounds = [len(array) * n // shards for n in range(shards + 1)]
        index = cls(folder, tuple(np.diff(bounds).tolist()), os.urandom(6).hex())
        spans = itertools.starmap(slice, itertools.pairwise(bounds))
        jobs = [(path, file or array[rows], rows) for path, rows in zip(index.paths, spans)]
        settings = {"metric": metric, "method": method, "recall": recall, "k": k, **options}
        try:
            list(_each(functools.partial(_build_shard, settings), jobs, context, executor))
        except BaseException:
            for path in filter(Path.is_file, index.paths):  # They may be most of a disk.
                path.unlink()
            raise
        saved.write(
            folder / MANIFEST, cls.__name__, {}, {"sizes": index.sizes, "token": index._token}
        )
        for path in set(folder.iterdir()) - set(index.paths):
            if _SHARD.fullmatch(path.name):
                path.unlink()
        return index

    @classmethod
    def restore(cls, contents: saved.Saved) -> "ShardedIndex":
        """Return the index that a saved manifest describes."""
        sizes, token = contents.metadata["sizes"], contents.metadata["token"]
        index = cls(contents.path.parent.absolute(), tuple(map(int, sizes)), str(token))
        for path in index.paths:
            if not _SHARD.fullmatch(path.name) or path.parent != index.folder or not path.is_file():
                raise ValueError(f"its shard {path.name} is missing")
        return index

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        max_distance: float | None = None,
        executor: Executor | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
        **options: Any,
    ) -> nk.Neighbors:
        """Search every shard, as :meth:`nearkin.Index.search` does, and merge the results."""
        context = nk.Context.of(context, seed, threads, progress)
        if "allowed" in options:
            raise nk.InputError("a sharded index cannot search an allowed subset")
        arguments = {
            "queries": as_numbers(queries, "queries"),
            "k": k,
            "max_distance": max_distance,
        }
        search = functools.partial(_search_shard, arguments | options)
        best: list[tuple[Array, Array]] = []
        for (distances, rows), start in zip(
            _each(search, self.paths, context, executor), self._starts
        ):
            found = distances, np.where(rows < 0, -1, rows + start)
            best = [merge_neighbors([*best, found], len(rows), k)]
        return nk.Neighbors(*best[0])


def search_shards(
    index: ShardedIndex,
    queries: ArrayLike,
    k: int = 10,
    *,
    executor: Executor | None = None,
    context: nk.Context | None = None,
) -> nk.Neighbors:
    """Return the k nearest vectors to each query, among all the shards."""
    return index.search(queries, k, executor=executor, context=context)
