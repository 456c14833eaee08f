"""The package's thread pool, without nested parallelism.

Kernels release the GIL, so plain threads scale. Work that is started from inside a worker runs
serially in that worker, and BLAS is limited to one thread meanwhile.
"""

import math
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from covdesc._errors import InputError

_WORKER = "covdesc"
_TASKS_AHEAD = 4
_TASK_SECONDS, _MAX_BATCH = 0.002, 16
"""Quick items are batched, since submitting a task can take as long as running one."""
_ROUND_SECONDS, _MAX_ROUND = 0.1, 256
_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # Knows affinity masks and container quotas.

    return int(cpu_count())


_idle: defaultdict[int, list[ThreadPoolExecutor]] = defaultdict(list)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@contextmanager
def _workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """Borrow a pool for one call. Pools are reused, since starting threads costs a small job."""
    try:
        pool = _idle[count].pop()
    except IndexError:
        pool = ThreadPoolExecutor(count, _WORKER)
    try:
        yield pool
    finally:
        _idle[count].append(pool)


def thread_count() -> int:
    """How many threads work that starts here may use."""
    return 1 if _cancelled.get() else _jobs.get() or _usable_cores()


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Bound the threads that covdesc uses inside a ``with`` block, and hold BLAS to one.

    Parameters
    ----------
    n_jobs : int or None
        The maximum number of threads. -1 is every core, -2 all but one, and None changes nothing.

    Raises
    ------
    InputError
        If `n_jobs` is 0 or not a whole number.

    Examples
    --------
    >>> import covdesc
    >>> with covdesc.limit_threads(1):
    ...     covdesc.spd.vec([[1.0]])
    array([1.])
    """
    if n_jobs is None:
        yield
        return
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}")
    token = _jobs.set(int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs)))
    try:
        with serial_blas:
            yield
    finally:
        _jobs.reset(token)


class SharedLimit:
    """A process-wide limit that holds while any thread is inside, and is lifted by the last."""

    def __init__(self, impose: Callable[[], Callable[[], object]]) -> None:
        """`impose` applies the limit, and returns a function that lifts it."""
        self._impose = impose
        self._forget_holders()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_holders)

    def _forget_holders(self) -> None:
        self._lock, self._holders = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._lift = self._impose()
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._lift()


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
        # From threadpoolctl 3.8, a thread that sets a count locks the others out until it lets go.
        getattr(library, "clear_controlling_thread", lambda: None)()


def _hold_blas() -> Callable[[], None]:
    counts = [library.num_threads for library in _blas_libraries()]
    _set_blas_threads([1] * len(counts))
    return partial(_set_blas_threads, counts)


serial_blas = SharedLimit(_hold_blas)


def checkpoint() -> None:
    """A cancellation point: raise `CancelledError` if this worker's result is no longer needed."""
    if (cancelled := _cancelled.get()) and cancelled.is_set():
        raise CancelledError


def imap[T, R](function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """A parallel, ordered `map` with bounded read-ahead. Closing it cancels the remaining work."""
    items = iter(items)
    first = list(islice(items, 2))
    items = chain(first, items)
    if len(first) < 2 or (threads := thread_count()) == 1:
        for item in items:
            checkpoint()
            yield function(item)
        return
    cancelled = threading.Event()
    context = copy_context()
    context.run(_cancelled.set, cancelled)
    pending: deque[Future[list[R]]] = deque()
    length = 1

    def run(batch: list[T]) -> list[R]:
        nonlocal length
        started, results = time.perf_counter(), list(imap(function, batch))
        seconds_per_item = (time.perf_counter() - started) / len(batch)
        length = max(1, min(2 * length, _MAX_BATCH, int(_TASK_SECONDS / (seconds_per_item + 1e-9))))
        return results

    def next_results() -> list[R]:
        if not pending[0].done():
            # Ctrl-C inside a future's own wait can leave its lock broken, but not a plain lock.
            (finished := threading.Lock()).acquire()
            pending[0].add_done_callback(lambda _: finished.release())
            finished.acquire()
        return pending.popleft().result()

    with serial_blas, _workers(threads) as pool:
        try:
            while batch := list(islice(items, length)):
                pending.append(pool.submit(context.copy().run, run, batch))
                while pending and (pending[0].done() or len(pending) >= _TASKS_AHEAD * threads):
                    yield from next_results()
            while pending:
                yield from next_results()
        finally:
            cancelled.set()
            running = [task for task in pending if not task.cancel()]
            # The garbage collector may close this from inside one of those very tasks.
            if not threading.current_thread().name.startswith(_WORKER):
                wait(running)


def imap_in_rounds[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `imap`, but idle while suspended, so that the consumer has all the BLAS threads."""
    items = iter(items)

    def one_round(first: T) -> Iterator[T]:
        deadline = time.perf_counter() + _ROUND_SECONDS
        yield first
        while time.perf_counter() < deadline and (more := list(islice(items, 1))):
            yield more[0]

    for first in items:
        yield from list(imap(function, islice(one_round(first), _MAX_ROUND)))


def for_each[T](function: Callable[[T], object], items: Iterable[T]) -> None:
    """Run `function` on every item for its effect."""
    if isinstance(items, list) and len(items) == 1:
        checkpoint()
        function(items[0])
    else:
        deque(imap(function, items), maxlen=0)


def overlapping_starts(length: int, size: int, step: float) -> list[int]:
    """Evenly spread starts, at most `step` apart, of stretches of `size` that cover `length`."""
    room = max(0, length - size)
    return [round(start) for start in np.linspace(0, room, 1 + math.ceil(room / step))]


def spans(count: int, length: int) -> list[slice]:
    """`range(count)` cut into slices of `length`."""
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]
