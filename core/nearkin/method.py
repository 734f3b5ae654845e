"""The light descriptions that hooks return.

Code is named as ``"module:attribute"`` and imported on first use, so listing plugins loads no
compiled module. A plain callable will do as well.
"""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs

from nearkin.errors import MissingExtraError, PluginError

Code: TypeAlias = str | Callable[..., Any]


@functools.cache
def _imported(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except MissingExtraError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"cannot import {name}: {type(error).__name__}: {error}") from error


def resolve(code: Code) -> Any:
    """Return the object that ``code`` stands for."""
    return _imported(code) if isinstance(code, str) else code


@attrs.frozen
class NoOptions:
    """The options of a method that has none."""


@attrs.frozen(eq=False)
class Entry:
    """Something that a plugin offers under a name.

    Parameters
    ----------
    summary
        One line, for listings.
    requires
        An optional package that it imports. Without that, ``dir(nearkin)`` leaves it out.
    """

    name: str = attrs.field(validator=attrs.validators.instance_of(str))
    run: Code
    summary: str = attrs.field(default="", kw_only=True)
    requires: str | None = attrs.field(default=None, kw_only=True)


@attrs.frozen(eq=False)
class Step(Entry):
    """A typed function that pipelines may call, and that ``nearkin.NAME`` finds.

    Parameters
    ----------
    cacheable
        False if it writes files, or is quicker to run than to look up.
    """

    cacheable: bool = attrs.field(default=True, kw_only=True)


@attrs.frozen(eq=False)
class Command(Entry):
    """A typed function that ``nearkin NAME`` runs. Spaces in the name make groups."""


@attrs.frozen(eq=False)
class Type(Entry):
    """A class that ``nearkin.NAME`` finds, and that saved files name by this tag."""


@attrs.frozen(eq=False)
class Method(Entry):
    """One algorithm of one kind.

    Parameters
    ----------
    name
        What users pass as ``method=``.
    run
        ``run(problem, options, context)`` gives the result of the kind.
    options
        An attrs class with a default for every field. The Parameters section of its docstring
        is the help for flags and docs.
    accepts
        ``accepts(problem)`` gives True, or else False or the reason to decline.
    suits
        A number, or ``suits(problem)``, worked out from sizes and never from timings. ``"auto"``
        takes the accepting method with the highest, and never one at 0 or below.
    setup
        ``setup()`` runs once in each process, before the first ``run``.
    thread_safe
        If False, calls of ``run`` take turns.
    deterministic
        Whether one seed gives one result.
    """

    options: type = attrs.field(default=NoOptions)
    accepts: Code | None = attrs.field(default=None, kw_only=True)
    suits: Code | float = attrs.field(default=0.0, kw_only=True)
    setup: Code | None = attrs.field(default=None, kw_only=True)
    thread_safe: bool = attrs.field(default=True, kw_only=True)
    deterministic: bool = attrs.field(default=True, kw_only=True)

    @options.validator
    def _has_defaults(self, _: object, options: type) -> None:
        is_class = isinstance(options, type) and attrs.has(options)
        if not is_class or any(f.default is attrs.NOTHING for f in attrs.fields(options)):
            raise PluginError(
                f"the options of {self.name!r} must be an attrs class with a default for each field"
            )

    def objection(self, problem: object) -> str | None:
        """Return why this method declines ``problem``, or None if it accepts it."""
        verdict = True if self.accepts is None else resolve(self.accepts)(problem)
        if isinstance(verdict, str):
            return verdict
        return None if verdict else "it does not take this kind of problem"

    def suitability(self, problem: object) -> float:
        """Return how well this method suits a problem that it accepts."""
        if isinstance(self.suits, int | float):
            return self.suits
        return float(resolve(self.suits)(problem))


@attrs.frozen(eq=False)
class Builder(Method):
    """A method that turns an :class:`~nearkin.IndexProblem` into a :class:`~nearkin.Structure`.

    Parameters
    ----------
    exact
        Whether its default searcher always finds the true neighbours.
    extend
        ``extend(structure, vectors, context)`` gives a new structure with more rows at the end.
        Without it, the index searches added rows exactly, and rebuilds when they pile up.
    vectors
        ``vectors(structure, rows)`` gives the original vectors, or None if the structure does not
        hold them. With neither this nor ``extend``, the index keeps a copy.
    validate
        ``validate(structure)`` runs on loading, and raises ValueError unless kernels can trust
        every shape and offset.
    layouts
        The layouts that it defines. Its ``validate`` then runs on every file of these layouts,
        whichever builder the file names.
    streams
        Whether it reads the vectors in batches, and takes gaps between their rows, as in a mapped
        .fvecs file. Other builders get a packed copy.
    """

    exact: bool = attrs.field(default=False, kw_only=True)
    extend: Code | None = attrs.field(default=None, kw_only=True)
    vectors: Code | None = attrs.field(default=None, kw_only=True)
    validate: Code | None = attrs.field(default=None, kw_only=True)
    layouts: tuple[str, ...] = attrs.field(default=(), kw_only=True)
    streams: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen(eq=False)
class Searcher(Method):
    """A method that answers a :class:`~nearkin.SearchProblem` with (distances, rows).

    Parameters
    ----------
    layouts
        The layouts of structure that it reads.
    settings
        ``settings(structure, k)`` gives option dictionaries in rising cost, for tuning to a recall.
    derived_bytes
        ``derived_bytes(structure)`` gives the size of what it will keep in the structure's cache,
        for ``Index.nbytes``.
    """

    layouts: tuple[str, ...] = attrs.field(kw_only=True)
    settings: Code | None = attrs.field(default=None, kw_only=True)
    derived_bytes: Code | None = attrs.field(default=None, kw_only=True)

    def objection(self, problem: Any) -> str | None:
        """Return why this searcher declines ``problem``, or None if it accepts it."""
        if problem.structure.layout not in self.layouts:
            return f"it reads {', '.join(self.layouts)}, not {problem.structure.layout}"
        return super().objection(problem)


@attrs.frozen(eq=False)
class ImageMatcher(Method):
    """A matcher with no extractor: it reads ``problem.images`` and finds its own keypoints."""

    def objection(self, problem: Any) -> str | None:
        """Return why this matcher declines ``problem``, or None if it accepts it."""
        return super().objection(problem) if problem.images else "it needs the two images"
