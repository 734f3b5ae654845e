"""Many items that go through one function, on threads or on any standard ``Executor``."""

import collections
import concurrent.futures
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any, TypeVar

from nearkin.context import Context
from nearkin.errors import CancelledError, InputError, MissingExtraError

T = TypeVar("T")
R = TypeVar("R")

_MOST_IN_FLIGHT = 512


class Batch(list[T]):
    """A list whose items have names, as a mapped step gives it. Items that failed are left out.

    Attributes
    ----------
    names
        One for each item, such as a photo's path within its folder.
    family
        Batches of one family come from one list, and are aligned by name when used together.
    """

    def __init__(self, items: Iterable[T], names: Iterable[str], family: str = "") -> None:
        super().__init__(items)
        self.names = list(names)
        self.family = family
        if len(self.names) != len(self) or len(set(self.names)) != len(self):
            raise InputError(f"a batch of {len(self)} items needs as many distinct names")

    @classmethod
    def of(cls, items: Sequence[T]) -> "Batch[T]":
        """Return items named after their files, where those differ, or else by number."""
        if isinstance(items, Batch):
            return items
        names = [Path(item).name for item in items if isinstance(item, str | os.PathLike)]
        return cls(items, names if len(set(names)) == len(items) else map(str, range(len(items))))

    def among(self, names: Sequence[str]) -> "Batch[T]":
        """Return the items with the given names."""
        by_name = dict(zip(self.names, self))
        return Batch((by_name[name] for name in names), names, self.family)


def _attempt(function: Callable[[T, Context], R], item: T, context: Context) -> R | Exception:
    try:
        return function(item, context)
    except (CancelledError, MissingExtraError):
        raise
    except Exception as error:
        return error


def _attempt_apart(function: Callable[[T, Context], R], item: T, seed: int) -> R | Exception:
    return _attempt(function, item, Context(seed, threads=1))


def attempt_each(
    function: Callable[[T, Context], R],
    items: Sequence[T],
    context: Context,
    executor: Executor | None = None,
    label: str | None = None,
) -> Iterator[R | Exception]:
    """Yield ``function(item, context)`` for each item in order, or the error that it raised.

    Only a bounded number of results is held at once. On an executor, each item gets one thread,
    and the function and the items must pickle.
    """
    with context.task(label, len(items)) as task:
        if executor is not None:
            for outcome in _on_executor(function, items, context, executor):
                task.advance()
                yield outcome
            return

        def attempt(item: T) -> R | Exception:
            outcome = _attempt(function, item, context)
            task.advance()
            return outcome

        step = 32 * context.workers
        for start in range(0, len(items), step):
            yield from context.map(attempt, items[start : start + step])


def _on_executor(
    function: Callable[[T, Context], R], items: Sequence[T], context: Context, executor: Executor
) -> Iterator[R | Exception]:
    waiting: collections.deque[Future[Any]] = collections.deque()

    def oldest() -> Any:
        while not concurrent.futures.wait([waiting[0]], timeout=0.1).done:
            context.check()
        return waiting.popleft().result()

    try:
        for item in items:
            context.check()
            waiting.append(executor.submit(_attempt_apart, function, item, context.seed))
            if len(waiting) >= _MOST_IN_FLIGHT:
                yield oldest()
        while waiting:
            yield oldest()
    finally:
        for future in waiting:
            future.cancel()
