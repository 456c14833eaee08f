"""Running per-item work on Dask workers that see the same files, in place of threads."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from covdesc import __version__
from covdesc._errors import ClusterError, InputError
from covdesc._runtime import cache
from covdesc._runtime.pool import imap, imap_in_rounds, limit_threads, serial_blas

client: ContextVar[Any] = ContextVar("client", default=None)

_BATCH, _TASKS_AHEAD = 8, 3
_CONNECT_SECONDS, _POLL_SECONDS = 3, 1.0
_WORKERS_SECONDS = 30.0
"""Long enough for Dask to restart a worker that has died."""
_LOST = "the connection to the Dask scheduler was lost"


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
        new_client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}") from error
    with new_client:
        yield new_client


def _unpickle(version: str, pickled: bytes) -> Any:
    if version != __version__:
        raise InputError(f"a worker has covdesc {__version__}, but this is {version}")
    return pickle.loads(pickled)


def _run[T, R](function: Callable[[T], R], batch: bytes, cache_folder: Path | None) -> list[R]:
    token = cache.folder.set(cache_folder)
    try:
        with limit_threads(1), serial_blas:
            return list(map(function, pickle.loads(batch)))
    finally:
        cache.folder.reset(token)


def _wait_for_workers(dask: Any, message: str) -> None:
    deadline = time.monotonic() + _WORKERS_SECONDS
    while not _call_scheduler(dask, dask.nthreads):
        if time.monotonic() > deadline:
            raise ClusterError(message)
        time.sleep(_POLL_SECONDS / 10)


def _call_scheduler[R](dask: Any, request: Callable[[], R]) -> R:
    if dask.status != "running":
        raise ClusterError(_LOST)
    try:
        return request()
    except OSError as error:
        raise ClusterError(_LOST) from error


def _result(dask: Any, future: Any) -> Any:
    """Wait for a future, but fail if no worker is left, where Dask would wait for ever."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    while True:
        try:
            return future.result(timeout=_POLL_SECONDS)
        except TimeoutError:
            _wait_for_workers(dask, "the Dask scheduler has lost all its workers")
        except KilledWorker as error:
            raise ClusterError(
                "Dask workers keep dying on one batch, perhaps for lack of memory"
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise ClusterError(_LOST) from error


def _on_cluster[T, R](dask: Any, function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    import cloudpickle

    def submit(*call: Any) -> Any:
        return _call_scheduler(dask, partial(dask.submit, *call, pure=False))

    _wait_for_workers(dask, "the Dask scheduler has no workers")
    # Submitting a task, unlike scattering data, lets the scheduler rerun it if a worker dies.
    shared = submit(_unpickle, __version__, cloudpickle.dumps(function))
    pending: deque[Any] = deque()
    ahead = _TASKS_AHEAD * sum(_call_scheduler(dask, dask.nthreads).values())
    try:
        while batch := list(islice(items, _BATCH)):
            pending.append(submit(_run, shared, pickle.dumps(batch), cache.folder.get()))
            if len(pending) >= ahead:
                yield from _result(dask, pending.popleft())
        while pending:
            yield from _result(dask, pending.popleft())
    finally:
        for future in shared, *pending:
            future.release()


def spread[T, R](
    function: Callable[[T], R], items: Iterable[T], in_rounds: bool = False
) -> Iterator[R]:
    """`imap` for a pure function that can be pickled: on the cluster, if one is in use."""
    if (dask := client.get()) is not None:
        return _on_cluster(dask, function, iter(items))
    return imap_in_rounds(function, items) if in_rounds else imap(function, items)


def address_of(scheduler: Any) -> Any:
    """The address of a client's scheduler. Unlike the client, it can be pickled."""
    return getattr(getattr(scheduler, "scheduler", None), "address", scheduler)
