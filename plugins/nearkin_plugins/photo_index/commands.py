"""``nearkin photos``."""

from pathlib import Path

import nearkin as nk
from nearkin.cli.printing import Report, message
from nearkin.cluster import connect
from nearkin.io.plain import to_plain
from nearkin.kinds.encoders import EncoderChoice
from nearkin.kinds.features import ExtractorChoice
from nearkin.pipeline.outputs import write_value
from nearkin.storage import MANIFEST
from nearkin_plugins.photo_index.index import PhotoIndex


def _open(path: Path) -> PhotoIndex:
    photos = nk.load(path) if (path / MANIFEST).is_file() else None
    if not isinstance(photos, PhotoIndex):
        raise nk.InputError(f"{path} is not a photo index; make one with `nearkin photos index`")
    return photos


def _report(photos: PhotoIndex, path: Path) -> Report:
    done = photos.changes
    for reason in done.skipped.values():
        message(f"skipped: {reason}")
    if photos.outgrown:
        message(f"the photos have outgrown the vocabulary; run `nearkin photos retrain {path}`")
    counts = ", ".join(f"{count:,} {kind}" for kind, count in done.counts.items())
    others = f"\n{done.other_files:,} other files are not photos" if done.other_files else ""
    data = {"index": path, "root": photos.root, "photos": len(photos), "outgrown": photos.outgrown}
    return Report(data | to_plain(done), f"{len(photos):,} photos in {path}: {counts}{others}")


def _one_line(path: Path) -> str:
    return str(path).replace("\n", "\\n")


def _check_outputs(paths: list[Path] | None) -> list[Path]:
    for path in paths or []:
        if path.suffix.lower() not in (".html", ".htm", ".json"):
            raise nk.InputError(f"cannot write {path}; wanted a name that ends in .html or .json")
    return paths or []


def index(
    folder: Path,
    /,
    *,
    out: Path,
    overwrite: bool = False,
    extractor: ExtractorChoice = "auto",
    encoder: EncoderChoice = "auto",
    vocabulary: Path | None = None,
    max_size: int | None = None,
    max_features: int | None = None,
    rerank: bool | None = None,
    scheduler: str | None = None,
    context: nk.Context,
) -> Report:
    """Index a folder of photos. Run it again to resume, or to take in what has changed.

    Parameters
    ----------
    folder
        The photos, at any depth.
    out
        The folder for the index.
    overwrite
        Replace an index that is there, even one of other photos or settings.
    extractor
        What finds the keypoints.
    encoder
        What turns them into a signature.
    vocabulary
        Another index, or a saved encoder, to use in place of learning from these photos.
    max_size
        The longest side that photos are reduced to; by default 1024.
    max_features
        The keypoints kept of each photo; by default 1000.
    rerank
        Whether to keep keypoints for re-ranking, as is the default. They triple the size.
    scheduler
        The address of a Dask scheduler, whose workers read the photos.
    """
    with connect(scheduler) as executor:
        photos = PhotoIndex.build(
            folder,
            out=out,
            overwrite=overwrite,
            extractor=extractor,
            encoder=encoder,
            vocabulary=vocabulary,
            max_size=max_size,
            max_features=max_features,
            rerank=rerank,
            executor=executor,
            context=context,
        )
    return _report(photos, out)


def search(
    index: Path,
    query: Path,
    /,
    *,
    top: int = 10,
    region: tuple[float, float, float, float] | None = None,
    shortlist: int = 20,
    out: list[Path] | None = None,
    context: nk.Context,
) -> Report:
    """Find the photos that show what a query does.

    Parameters
    ----------
    index
        The index's folder.
    query
        A photo.
    top
        How many to list.
    region
        Search for a part of the query: its left, top, right and bottom, in pixels.
    shortlist
        How many of the best to re-rank by their geometry.
    out
        An .html sheet of thumbnails, or a .json file. It can be repeated.
    """
    outputs, photos = _check_outputs(out), _open(index)
    hits = photos.search(query, top, region=region, shortlist=shortlist, context=context)
    if not photos.root.is_dir():
        message(f"{photos.root} is missing; if it has moved, run `nearkin photos update --root`")
    for path in outputs:
        write_value(path, hits)
    lines = [f"{hit.score:6.3f}  {hit.inliers:7}  {_one_line(hit.path)}" for hit in hits]
    return Report(hits, "\n".join([" score  inliers  path", *lines]) if hits else "nothing found")


def update(
    index: Path,
    /,
    *,
    root: Path | None = None,
    force: bool = False,
    scheduler: str | None = None,
    context: nk.Context,
) -> Report:
    """Take in the photos that were added, changed, moved or deleted.

    Parameters
    ----------
    index
        The index's folder.
    root
        Where the photos' folder now is, if it has moved.
    force
        Go on even if all the photos are gone, or over 100 and over half of them.
    scheduler
        The address of a Dask scheduler, whose workers read the photos.
    """
    photos = _open(index)
    with connect(scheduler) as executor:
        photos.update(root, out=index, force=force, executor=executor, context=context)
    return _report(photos, index)


def add(index: Path, photo: list[Path], /, *, context: nk.Context) -> Report:
    """Add photos to an index.

    Parameters
    ----------
    index
        The index's folder.
    photo
        Photos, or folders of them.
    """
    photos = _open(index)
    photos.add(photo, out=index, context=context)
    return _report(photos, index)


def remove(index: Path, photo: list[Path], /) -> dict[str, int]:
    """Take photos out of an index. No file is deleted.

    Parameters
    ----------
    index
        The index's folder.
    photo
        Their paths, their names within the indexed folder, or the path of their subfolder.
    """
    photos = _open(index)
    before = len(photos)
    photos.remove(photo)
    photos.save(index)
    return {"photos": len(photos), "removed": before - len(photos)}


def retrain(index: Path, /, *, scheduler: str | None = None, context: nk.Context) -> Report:
    """Learn a vocabulary sized to the photos now in an index, and read them all again.

    Parameters
    ----------
    index
        The index's folder. It stays as it was until the work is done.
    scheduler
        The address of a Dask scheduler, whose workers read the photos.
    """
    photos = _open(index)
    with connect(scheduler) as executor:
        photos.retrain(out=index, executor=executor, context=context)
    return _report(photos, index)


def duplicates(
    index: Path, /, *, similar: bool = True, out: list[Path] | None = None, context: nk.Context
) -> Report:
    """List identical files, resized or re-encoded copies, and similar shots. No file is deleted.

    Parameters
    ----------
    index
        The index's folder.
    similar
        Whether to list similar shots too, which are different pictures.
    out
        An .html sheet of thumbnails, or a .json file. It can be repeated.
    """
    outputs = _check_outputs(out)
    groups = _open(index).duplicates(similar=similar, context=context)
    if groups.stale:
        message(
            f"{len(groups.stale):,} photos are missing or have changed, and were left out; run "
            f"`nearkin photos update {index}`"
        )
    for path in outputs:
        write_value(path, groups)
    lines = []
    for group in groups:
        paths = [_one_line(path) for path in (group.largest, *group.others)]
        lines += [f"largest    {paths[0]}", *(f"{group.kind:9}  {path}" for path in paths[1:]), ""]
    return Report(groups, "\n".join(lines[:-1]) or "no duplicates")
