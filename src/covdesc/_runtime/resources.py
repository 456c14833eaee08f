"""The threads, cache and cluster that a job runs on. None of them changes a result."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from covdesc._errors import OutputError
from covdesc._runtime import cache, cluster
from covdesc._runtime.files import PathLike
from covdesc._runtime.pool import limit_threads


@dataclass(frozen=True)
class Resources:
    n_jobs: int | None = None
    cache: PathLike | None = None
    scheduler: Any = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with limit_threads(self.n_jobs), self._cache_and_cluster():
            yield

    @contextmanager
    def _cache_and_cluster(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.cache is not None:
                folder = Path(self.cache).absolute()
                try:
                    folder.mkdir(parents=True, exist_ok=True)
                    tempfile.TemporaryFile(dir=folder).close()
                except OSError as error:
                    raise OutputError(
                        f"cannot use {self.cache} as a cache: {error.strerror}"
                    ) from error
                stack.callback(cache.folder.reset, cache.folder.set(folder))
            if self.scheduler is not None:
                client = stack.enter_context(cluster.connected(self.scheduler))
                stack.callback(cluster.client.reset, cluster.client.set(client))
            yield

    def behind[T](self, results: Iterator[T]) -> Iterator[T]:
        """Apply these resources while `results` produces an item, but not to the caller's code."""

        def produce() -> Any:
            with self._cache_and_cluster():
                yield from results

        def advance() -> list[T]:
            with limit_threads(self.n_jobs):
                return list(islice(producer, 1))

        context, producer = copy_context(), produce()
        try:
            while step := context.run(advance):
                yield step[0]
        finally:
            context.run(producer.close)
