"""The conformance kit: what every method of a kind must do, ours or a third party's.

Each kind of method has a module here, named after it. Its ``check_*`` functions take a
:class:`~nearkin.testing.subject.Subject`, and raise :class:`ConformanceError` to say what to mend.

Examples
--------
>>> check("index_builders", "exact")
"""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from nearkin import dispatch, registry
from nearkin.dispatch import Choice
from nearkin.errors import MissingExtraError
from nearkin.testing import entries
from nearkin.testing.subject import ConformanceError, Subject

__all__ = ["ConformanceError", "check", "checks", "failures"]


def checks(kind: str) -> Mapping[str, Callable[[Any], None]]:
    """Return the checks of a kind, by name."""
    registry.current().entries(kind)
    if kind in entries.CHECKS:
        return entries.CHECKS[kind]
    module = importlib.import_module(f"{__name__}.{kind}")
    return {n.removeprefix("check_"): f for n, f in vars(module).items() if n.startswith("check_")}


def failures(kind: str, method: Choice) -> dict[str, str]:
    """Run all checks on one method, and return what each that failed has to say."""
    if kind in entries.CHECKS:
        subject = registry.current().find(kind, str(method))
    else:
        subject = Subject(dispatch.candidates(kind, method)[0])
    found = {}
    for name, run in checks(kind).items():
        try:
            run(subject)
        except ConformanceError as error:
            found[name] = str(error)
        except MissingExtraError:
            raise
        except Exception as error:
            case = (run.__doc__ or name).splitlines()[0]
            found[name] = f"it raised {type(error).__name__}: {error}. The rule: {case}"
    return found


def check(kind: str, method: Choice) -> None:
    """Raise :class:`ConformanceError` unless the method passes every check of its kind."""
    found = failures(kind, method)
    if found:
        raise ConformanceError("\n".join(f"{name}: {why}" for name, why in found.items()))
