"""The project's exceptions, and the helpers that word them."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class Error(Exception):
    """The base of every error that nearkin raises."""


class InputError(Error, ValueError):
    """An argument, option or file is not what was wanted."""


class FormatError(InputError):
    """A file is damaged, or in a format that this version does not read."""


class TooLargeError(InputError, MemoryError):
    """A request is past a stated limit, or would not fit in memory."""


class PluginError(Error):
    """A plugin failed to load, or broke the contract of its kind."""


class MissingExtraError(Error, ImportError):
    """An optional package is needed but not installed."""


class CancelledError(Error):
    """The call was stopped through its :class:`~nearkin.Context`."""


def suggest(name: object, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the nearest valid one, or all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return f"the choices are {', '.join(names)}" if names else "there are none"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which of nearkin's extras installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {module}: in the nearkin folder, run  pip install ".[{extra}]"'
        ) from error
