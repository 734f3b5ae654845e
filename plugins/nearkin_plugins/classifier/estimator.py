"""``ImageClassifier``. scikit-learn solves the SVMs; their coefficients alone are kept."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array, as_array, require_memory
from nearkin.errors import import_extra
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.options import convert
from nearkin_plugins.kernels.histograms import Kernel, gram
from nearkin_plugins.kernels.reduced import fixed_extractor, read_reduced
from nearkin_plugins.kernels.vocabulary import expect

import_extra("sklearn", "learn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.svm import SVC  # noqa: E402
from sklearn.utils.multiclass import type_of_target  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

#: Training holds a kernel matrix, which grows with the square of this.
MOST_PHOTOS = 20_000

_SAMPLED_PHOTOS = 500
_PREDICTED_AT_ONCE = 512
_ENCODER = "encoder."


def _as_list(images: Iterable[nk.ImageLike]) -> Sequence[nk.ImageLike]:
    # The rows of one colour photo would pass for grey images a few pixels wide.
    is_flat = (
        isinstance(images, np.ndarray)
        and images.dtype.kind in "buif"
        and (images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4))
    )
    if is_flat or isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise nk.InputError("images is one item or a table; wanted a list of paths or images")
    return list(images)


def _as_labels(y: ArrayLike, count: int) -> Array:
    wanted = "wanted two or more distinct labels, as text or whole numbers"
    try:
        labels = np.asarray(y)
        if labels.dtype == object:  # as a table's column may be, whatever it holds
            labels = np.array(labels.tolist())
        with np.errstate(invalid="ignore"):
            is_classes = type_of_target(labels) in ("binary", "multiclass")
    except (TypeError, ValueError) as error:
        raise nk.InputError(f"{wanted}, with none missing: {error}") from error
    if labels.shape != (count,):
        raise nk.InputError(f"the labels have shape {labels.shape}; wanted ({count},)")
    # Among text, NumPy would turn a missing value into the label "nan".
    if any(label != label for label in np.asarray(y, object)):
        raise nk.InputError(f"{wanted}, with none missing")
    if not is_classes or len(set(labels.tolist())) < 2:
        raise nk.InputError(wanted)
    return labels


class ImageClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Labels photos by kind of scene or texture, from their spatial pyramids.

    Parameters
    ----------
    kernel
        The SVM's: ``"intersection"``, ``"chi2"``, or ``"linear"`` on the histograms' square roots.
    C
        The SVM's cost of an error.
    words, levels
        The size of the vocabulary, and the number of grids in the pyramid.
    max_size
        The longest side that photos are reduced to.
    extractor
        What finds the features.

    Attributes
    ----------
    classes_
        The labels, sorted.

    Examples
    --------
    >>> model = ImageClassifier(words=20).fit(["left.png", "photo.png"], ["bike", "cup"])
    >>> model.predict(["right.png"]).tolist()
    ['bike']
    """

    def __init__(
        self,
        kernel: Kernel = "intersection",
        C: float = 10.0,  # noqa: N803
        words: int = 400,
        levels: int = 3,
        max_size: int = 400,
        extractor: nk.Choice = "dense_sift",
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.words = words
        self.levels = levels
        self.max_size = max_size
        self.extractor = extractor
        self.seed = seed
        self.threads = threads
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def _context(self, context: nk.Context | None) -> nk.Context:
        return nk.Context.of(context, self.seed, self.threads, self.progress)

    def _checked(self) -> dict[str, Any]:
        """Return the parameters as plain data. A fitted model keeps those it had."""
        settings = {
            "kernel": convert(self.kernel, Kernel, "kernel"),
            "C": convert(self.C, float, "C"),
            "extractor": fixed_extractor(self.extractor),
            **{n: convert(getattr(self, n), int, n) for n in ("words", "levels", "max_size")},
        }
        if not 0 < settings["C"] <= 1e6 or settings["max_size"] < 16:
            raise nk.InputError("wanted C over 0 and at most 1e6, and max_size of 16 or more")
        dispatch.candidates("encoders", _pyramid(settings))
        return settings

    def fit(
        self, images: Iterable[nk.ImageLike], y: ArrayLike, *, context: nk.Context | None = None
    ) -> Self:
        """Learn from images (paths, Pillow images or arrays), and a label for each."""
        context, settings, photos = self._context(context), self._checked(), _as_list(images)
        if len(photos) > MOST_PHOTOS:
            raise nk.TooLargeError(
                f"there are {len(photos):,} images; the limit is {MOST_PHOTOS:,}"
            )
        labels = _as_labels(y, len(photos))
        width = settings["words"] * 4 ** settings["levels"] // 3
        require_memory(len(photos) * (12 * len(photos) + 12 * width), "training")

        chosen = np.random.default_rng(context.seed).permutation(len(photos))[:_SAMPLED_PHOTOS]
        read = _reader(settings, context)
        sample = dict(zip(chosen, context.map(read, [photos[at] for at in chosen], "Sampling")))
        encoder = nk.train_encoder([*sample.values()], method=_pyramid(settings), context=context)
        items = [sample.get(at, photo) for at, photo in enumerate(photos)]
        vectors = _vectors(items, encoder, settings, context, "Encoding")
        classes, targets = np.unique(labels, return_inverse=True)
        weights, intercepts = _solve(vectors, targets, settings, context)
        support = weights.any(axis=1)
        self.classes_, self.encoder_, self.settings_ = classes, encoder, settings
        self.support_vectors_, self.dual_coef_ = vectors[support], weights[support]
        self.intercept_ = intercepts
        return self

    def decision_function(
        self, images: Iterable[nk.ImageLike], *, context: nk.Context | None = None
    ) -> Array:
        """Return each class's margin, (n, classes); with two classes, the second's, (n,)."""
        check_is_fitted(self)
        context, photos = self._context(context), _as_list(images)
        margins = np.empty((len(photos), len(self.intercept_)))
        with context.task("Classifying", len(photos)) as task:
            for start in range(0, len(photos), _PREDICTED_AT_ONCE):
                part = slice(start, start + _PREDICTED_AT_ONCE)
                vectors = _vectors(photos[part], self.encoder_, self.settings_, context, None)
                alike = gram(vectors, self.support_vectors_, self.settings_["kernel"], context)
                margins[part] = np.einsum("ij,jk->ik", alike, self.dual_coef_) + self.intercept_
                task.advance(len(vectors))
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def predict(
        self, images: Iterable[nk.ImageLike], *, context: nk.Context | None = None
    ) -> Array:
        """Return each image's label."""
        margins = self.decision_function(images, context=context)
        best = margins.argmax(axis=1) if margins.ndim == 2 else (margins > 0).astype(np.intp)
        return np.asarray(self.classes_[best])

    def save(self, path: PathLike) -> None:
        """Write the fitted classifier to one file, for :func:`nearkin.load`."""
        check_is_fitted(self)
        arrays = {_ENCODER + name: array for name, array in self.encoder_.arrays.items()} | {
            "vectors": self.support_vectors_,
            "weights": self.dual_coef_,
            "intercepts": self.intercept_,
        }
        classes = np.array(self.classes_.tolist()).tolist()
        facts = {"settings": self.settings_, "encoder": self.encoder_.facts, "classes": classes}
        saved.write(path, "ImageClassifier", arrays, facts)

    @classmethod
    def restore(cls, contents: saved.Saved) -> Self:
        """Return the classifier that a saved file holds."""
        arrays, facts = contents.arrays, contents.metadata
        model = cls(**facts["settings"])
        model.settings_, model.classes_ = model._checked(), np.array(facts["classes"])
        own = {n.removeprefix(_ENCODER): a for n, a in arrays.items() if n.startswith(_ENCODER)}
        model.encoder_ = nk.Encoder.rebuild(own, facts["encoder"])
        model.support_vectors_ = as_array(arrays["vectors"], "vectors", np.float32, ("n", "bins"))
        count = 1 if len(model.classes_) == 2 else len(model.classes_)
        model.dual_coef_ = expect(arrays, "weights", np.float64, len(arrays["vectors"]), count)
        model.intercept_ = expect(arrays, "intercepts", np.float64, count)
        return model


def _pyramid(settings: dict[str, Any]) -> dict[str, Any]:
    return {"method": "pyramid", "words": settings["words"], "levels": settings["levels"]}


def _reader(settings: dict[str, Any], context: nk.Context) -> Callable[[Any], nk.Features]:
    def read(image: Any) -> nk.Features:
        if isinstance(image, nk.Features):
            return image
        photo = read_reduced(image, settings["max_size"], context)
        return photo.features(settings["extractor"], context)

    return read


def _vectors(
    images: Sequence[Any],
    encoder: nk.Encoder,
    settings: dict[str, Any],
    context: nk.Context,
    label: str | None,
) -> Array:
    read = _reader(settings, context)
    rows = context.map(lambda i: encoder.encode(read(i), context=context)["vector"], images, label)
    vectors = np.concatenate(rows)
    # Histograms that sum to 1 have tiny dot products, which the commonest words rule.
    return np.sqrt(vectors) if settings["kernel"] == "linear" else vectors


def _solve(
    vectors: Array, targets: Array, settings: dict[str, Any], context: nk.Context
) -> tuple[Array, Array]:
    """Return the (n, machines) dual coefficients and intercepts, each class against the rest."""
    alike = gram(vectors, vectors, settings["kernel"], context).astype(np.float64)

    def one_class(target: int) -> tuple[Array, float]:
        machine = SVC(C=settings["C"], kernel="precomputed")
        context.wait_for(lambda: machine.fit(alike, targets == target))
        weights = np.zeros(len(vectors))
        weights[machine.support_] = machine.dual_coef_[0]
        return weights, machine.intercept_[0]

    count = int(targets.max()) + 1
    weights, intercepts = zip(*context.map(one_class, range(count == 2, count), "Training"))
    return np.column_stack(weights), np.array(intercepts)
