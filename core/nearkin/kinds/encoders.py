"""Encoders: from photos' features to signatures, and from two signatures to a score."""

import types
import typing
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeAlias

import attrs
import numpy as np

from nearkin import dispatch
from nearkin.arrays import Array, check_finite
from nearkin.context import Context
from nearkin.dispatch import Choice, Role, Selection
from nearkin.errors import InputError
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.kinds.features import Features
from nearkin.kinds.index.vectors import Metric, as_metric
from nearkin.options import convert
from nearkin.progress import Progress
from nearkin.record import Record

EncoderChoice = Annotated[Choice, Role("encoders")]

#: What stands for one photo: named arrays, which may differ between photos only in length.
Signature: TypeAlias = Mapping[str, Array]

#: The most signatures in one gallery.
GALLERY_SIZE = 8192
_MOST_COLUMNS = 1 << 24


@attrs.frozen(eq=False, repr=False)
class EncodingProblem(Record):
    """What an encoder learns from or, for a saved one, what it had learnt.

    Attributes
    ----------
    samples
        The features of some photos, with at least one descriptor among them all.
    photos
        The size of the collection that the samples stand for.
    metric, dimension
        Those of the descriptors.
    learnt
        None; or a saved encoder's arrays, which ``run`` must use in place of learning. There are
        then no samples.
    """

    samples: tuple[Features, ...]
    photos: int
    metric: Metric
    dimension: int
    learnt: Mapping[str, Array] | None = None

    @classmethod
    def of(cls, samples: Sequence[Features], photos: int | None = None) -> "EncodingProblem":
        """Return the checked problem."""
        if not isinstance(samples, Sequence) or not all(isinstance(s, Features) for s in samples):
            raise InputError(f"features is {type(samples).__name__}; wanted a list of Features")
        if not any(map(len, samples)):
            raise InputError(f"none of the {len(samples)} photos has a keypoint to learn from")
        forms = {(sample.metric, sample.descriptors.shape[1]) for sample in samples}
        if len(forms) > 1:
            raise InputError(f"the features mix {sorted(forms)}; wanted one metric and dimension")
        count = 0 if photos is None else convert(photos, int, "photos")
        return cls(tuple(samples), max(count, len(samples)), *forms.pop())

    def descriptors(self) -> Array:
        """Return all the samples' descriptors, (n, dimension)."""
        return np.concatenate([sample.descriptors for sample in self.samples])


class Gallery:
    """Signatures that are scored together. This one compares them in turn.

    A subclass's constructor must raise ValueError unless its kernels can trust the arrays.
    """

    def __init__(self, encoder: "Encoder", arrays: Mapping[str, Array], count: int) -> None:
        self.encoder, self.arrays, self.count = encoder, arrays, count

    def signatures(self) -> list[Signature]:
        """Return the signatures that were packed."""
        names = [name.removeprefix("rows.") for name in self.arrays if name.startswith("rows.")]
        columns = [np.split(self.arrays[f"rows.{n}"], self.arrays[f"ends.{n}"])[:-1] for n in names]
        return [dict(zip(names, parts)) for parts in zip(*columns)]

    def scores(self, query: Signature, top: int, context: Context) -> Array:
        """Return each signature's score, (count,). Any but the ``top`` best may be left at 0."""
        scores = np.zeros(self.count, np.float32)
        for row, signature in enumerate(self.signatures()):
            context.check()
            scores[row] = self.encoder.compare(query, signature)
        return scores


class Encoder:
    """A model that makes signatures and scores them. Get one from :func:`train_encoder`.

    A method subclasses it and defines :meth:`signature`; also :meth:`compare`, unless that is the
    dot product of ``"vector"``. To score faster than in turn, it defines :meth:`pack` and
    :meth:`gallery`.

    Attributes
    ----------
    arrays
        All that was learnt. They are saved, and come back as ``problem.learnt``.
    choice
        The method's name and options.
    metric, dimension
        Those of the descriptors that it takes.
    photos
        The size of the collection that it was made for.
    """

    choice: Mapping[str, Any]
    metric: Metric
    dimension: int
    photos: int

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays: Mapping[str, Array] = types.MappingProxyType(dict(arrays))

    def signature(self, features: Features, query: bool, context: Context) -> Signature:
        """Return the signature of checked features, which may be empty."""
        raise NotImplementedError

    def compare(self, query: Signature, signature: Signature) -> float:
        """Return how alike two photos are: higher is nearer, and 0 is nothing in common."""
        return float(np.vdot(query["vector"], signature["vector"]))

    def pack(self, signatures: Sequence[Signature], context: Context) -> Mapping[str, Array]:
        """Return 1 to ``GALLERY_SIZE`` signatures as the arrays that :meth:`gallery` reads."""
        arrays = {}
        for name in signatures[0]:
            arrays[f"rows.{name}"] = np.concatenate([each[name] for each in signatures])
            arrays[f"ends.{name}"] = np.cumsum([len(each[name]) for each in signatures])
        return arrays

    def gallery(self, arrays: Mapping[str, Array], count: int) -> Gallery:
        """Return ``count`` packed signatures, ready to score."""
        return Gallery(self, arrays, count)

    @property
    def method(self) -> str:
        """The name of the method."""
        return str(self.choice["method"])

    def __repr__(self) -> str:
        return f"Encoder({self.method!r}, for {self.photos} photos)"

    def encode(
        self, features: Features, *, query: bool = False, context: Context | None = None
    ) -> Signature:
        """Return a photo's signature. One made as a ``query`` may be larger, to find more."""
        if not isinstance(features, Features):
            raise InputError(f"features is {type(features).__name__}; wanted Features")
        found, wanted = features.descriptors.shape[1], self.dimension
        if (features.metric, found) != (self.metric, wanted):
            raise InputError(
                f"the descriptors have {found} columns under {features.metric}; this encoder "
                f"learnt from {wanted} under {self.metric}"
            )
        return self.signature(features, query, Context.of(context))

    def score(
        self,
        queries: Sequence[Features],
        signatures: Sequence[Signature],
        *,
        context: Context | None = None,
    ) -> Array:
        """Return the float32 (queries, signatures) scores."""
        shared = Context.of(context)
        parts = (
            signatures[at : at + GALLERY_SIZE] for at in range(0, len(signatures), GALLERY_SIZE)
        )
        galleries = [self.gallery(self.pack(part, shared), len(part)) for part in parts]

        def row(features: Features) -> Array:
            query = self.encode(features, query=True, context=shared)
            return np.concatenate([[], *(g.scores(query, g.count, shared) for g in galleries)])

        rows = shared.map(row, queries, "scoring")
        return np.array(rows, np.float32).reshape(len(queries), len(signatures))

    @property
    def facts(self) -> dict[str, Any]:
        """What :meth:`rebuild` needs beside the arrays, as plain data."""
        return {name: getattr(self, name) for name in ("choice", "metric", "dimension", "photos")}

    @staticmethod
    def rebuild(arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> "Encoder":
        """Return the encoder with these arrays and facts, through the method that made it."""
        for name, array in arrays.items():
            check_finite(array, name)
        form = as_metric(facts["metric"]), convert(facts["dimension"], int, "dimension")
        if not 0 < form[1] <= _MOST_COLUMNS:
            raise ValueError("its dimension is out of range")
        problem = EncodingProblem((), int(facts["photos"]), *form, learnt=arrays)
        return solve(problem, dispatch.candidates("encoders", facts["choice"])[0], Context())

    def save(self, path: PathLike) -> None:
        """Write the encoder to one file, for :func:`nearkin.load`."""
        saved.write(path, "Encoder", self.arrays, self.facts)

    @classmethod
    def restore(cls, contents: saved.Saved) -> "Encoder":
        """Return the encoder that a saved file holds."""
        return cls.rebuild(contents.arrays, contents.metadata)

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder.rebuild, (dict(self.arrays), self.facts)


def _plain(value: Any, kind: str | None) -> Any:
    """Return an option as JSON holds it, where it is the choice of another method."""
    if kind is None or value is None or isinstance(value, str):
        return value
    name, keywords = dispatch.split(kind, value, {})
    return {"method": name, **keywords}


def plain_choice(selection: Selection) -> dict[str, Any]:
    """Return a selection in a form that can be saved, with any methods that its options choose."""
    hints = typing.get_type_hints(selection.method.options, include_extras=True)
    kinds = {
        name: mark.kind
        for name, hint in hints.items()
        for mark in getattr(hint, "__metadata__", ())
        if isinstance(mark, Role)
    }
    return {name: _plain(value, kinds.get(name)) for name, value in selection.as_choice().items()}


def solve(problem: EncodingProblem, selection: Selection, context: Context) -> Encoder:
    """Run a method, and tell its encoder what it was made from."""
    encoder = selection.run(problem, context, Encoder)
    encoder.choice, encoder.photos = plain_choice(selection), problem.photos
    encoder.metric, encoder.dimension = problem.metric, problem.dimension
    return encoder


def train_encoder(
    features: Sequence[Features],
    *,
    photos: int | None = None,
    method: EncoderChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Encoder:
    """Learn to turn a photo's features into a signature.

    Parameters
    ----------
    features
        Those of the photos, or of a sample of them.
    photos
        The size of the whole collection, from which the vocabulary is sized.
    **options
        The method's, such as ``words=``.

    Examples
    --------
    >>> photos = [nk.extract_features(name) for name in ("left.png", "photo.png")]
    >>> encoder = train_encoder(photos)
    >>> signatures = [encoder.encode(features) for features in photos]
    >>> int(encoder.score([nk.extract_features("right.png")], signatures).argmax())
    0
    """
    context = Context.of(context, seed, threads, progress)
    problem = EncodingProblem.of(features, photos)
    return solve(problem, dispatch.select("encoders", method, problem, options), context)


def encode_features(
    encoder: Encoder, features: Features, *, context: Context | None = None
) -> Signature:
    """Return a photo's signature: :meth:`Encoder.encode`, for pipelines."""
    return encoder.encode(features, context=context)


def score_signatures(
    encoder: Encoder,
    queries: Sequence[Features],
    signatures: Sequence[Signature],
    *,
    context: Context | None = None,
) -> Array:
    """Return the (queries, signatures) scores: :meth:`Encoder.score`, for pipelines."""
    return encoder.score(queries, signatures, context=context)
