"""What the estimators that take pictures or clips share."""

import copy
from typing import Any, Self

from sklearn.base import BaseEstimator

from covdesc._runtime.cluster import address_of
from covdesc._runtime.files import PathLike
from covdesc._runtime.resources import Resources


class MediaEstimator(BaseEstimator):  # type: ignore[misc]
    n_jobs: int | None
    cache: PathLike | None
    scheduler: Any

    def _resources(self) -> Resources:
        return Resources(self.n_jobs, self.cache, self.scheduler)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags

    def __sklearn_clone__(self) -> Self:
        """A Dask client cannot be copied, so clones share it."""
        twin: Self = BaseEstimator.__sklearn_clone__(copy.copy(self))
        twin.scheduler = self.scheduler
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "scheduler": address_of(self.scheduler)}
