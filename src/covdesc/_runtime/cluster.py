"""Running per-item work on Dask workers that see the same files, in place of threads."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from covdesc import __version__
from covdesc._errors import InputError
from covdesc._runtime import cache
from covdesc._runtime.pool import imap, limit_threads, serial_blas

T = TypeVar("T")
R = TypeVar("R")

client: ContextVar[Any] = ContextVar("client", default=None)

_BATCH, _TASKS_AHEAD = 8, 3
_CONNECT_SECONDS = 3


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A Dask client: the one given, or a new one for an address."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "a scheduler needs the extra 'cluster': pip install 'covdesc[cluster]'"
        ) from error
    try:
        made = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}") from error
    with made:
        yield made


def _revive(version: str, pickled: bytes) -> Any:
    if version != __version__:
        raise InputError(f"a worker has covdesc {__version__}, but this is {version}")
    return pickle.loads(pickled)


def _run(function: Callable[[T], R], batch: bytes, cache_folder: Path | None) -> list[R]:
    token = cache.folder.set(cache_folder)
    try:
        with limit_threads(1), serial_blas:
            return list(map(function, pickle.loads(batch)))
    finally:
        cache.folder.reset(token)


def _on_cluster(dask: Any, function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    import cloudpickle

    try:
        dask.wait_for_workers(1, timeout=10 * _CONNECT_SECONDS)
    except TimeoutError as error:
        raise InputError("the Dask scheduler has no workers") from error
    # A task, not scattered data, so that the scheduler can make it again if a worker dies.
    shared = dask.submit(_revive, __version__, cloudpickle.dumps(function), pure=False)
    pending: deque[Any] = deque()
    ahead = _TASKS_AHEAD * sum(dask.nthreads().values())
    try:
        while batch := list(islice(items, _BATCH)):
            pending.append(
                dask.submit(_run, shared, pickle.dumps(batch), cache.folder.get(), pure=False)
            )
            if len(pending) >= ahead:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        dask.cancel([shared, *pending])


def spread(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`imap` for a pure function that can be pickled: on the cluster, if one is in use."""
    dask = client.get()
    return imap(function, items) if dask is None else _on_cluster(dask, function, iter(items))
