"""What the estimators share."""

from typing import Any

from sklearn.base import BaseEstimator


class NonTabularEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose input is matrices or media, not a two-dimensional table."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
