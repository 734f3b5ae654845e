"""Joins a Dask cluster, as a standard ``Executor``."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor

from nearkin.errors import InputError, import_extra


@contextlib.contextmanager
def connect(scheduler: str | None) -> Iterator[Executor | None]:
    """Yield an executor on the scheduler at an address; or None, for no address.

    The workers need nearkin and its plugins installed, and must see files under the same paths.
    """
    if scheduler is None:
        yield None
        return
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot join the scheduler at {scheduler}: {error}") from error
    with client, client.get_executor(pure=False) as executor:
        yield executor
