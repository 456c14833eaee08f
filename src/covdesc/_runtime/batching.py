"""Dynamic batching: the requests that arrive while a device is busy make up its next batch."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future

_MAX_BATCH = 32


class DynamicBatcher[T, R]:
    """It has no thread of its own and never waits for a batch to fill."""

    def __init__(self) -> None:
        self._device = threading.Lock()
        self._waiting: dict[Hashable, deque[tuple[T, Future[R]]]] = {}

    def __call__(self, key: Hashable, request: T, run: Callable[[list[T]], list[R]]) -> R:
        """Requests with the same `key` must have the same `run`, and may share a batch."""
        queue, answer = self._waiting.setdefault(key, deque()), Future[R]()
        queue.append((request, answer))
        while not answer.done():
            with self._device:
                if not answer.done():
                    _serve([queue.popleft() for _ in range(min(len(queue), _MAX_BATCH))], run)
        return answer.result()


def _serve[T, R](batch: list[tuple[T, Future[R]]], run: Callable[[list[T]], list[R]]) -> None:
    try:
        results = run([request for request, _ in batch])
    except BaseException as error:  # Every caller in the batch must wake up.
        for _, answer in batch:
            answer.set_exception(error)
    else:
        for (_, answer), result in zip(batch, results, strict=True):
            answer.set_result(result)
