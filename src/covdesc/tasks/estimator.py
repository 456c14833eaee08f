"""What the estimators of the tasks share."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from covdesc._runtime.files import PathLike
from covdesc.extraction.estimator import MediaEstimator
from covdesc.tasks.base import TaskModel


class TaskEstimator[Model: TaskModel[Any]](MediaEstimator):
    model_: Model

    def _adopt(self, model: Model) -> Self:
        """Take a trained model, and set the fitted attributes."""
        raise NotImplementedError

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model takes up new settings for reading items at once."""
        super().set_params(**params)
        if hasattr(self, "model_") and isinstance(given := params.get("settings"), Mapping):
            reading = set(self.model_.recipe.reader.portable) - {"function"}
            self._adopt(self.model_.with_portable({k: given[k] for k in reading & set(given)}))
        return self

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model file. An older one stays whole until the new one is.

        Parameters
        ----------
        path : path
            The file to write.
        force : bool, default False
            Whether to replace a file that is not an earlier output of this kind.

        Raises
        ------
        OutputError
            If the file cannot be written, or would replace another kind of file.
        """
        check_is_fitted(self)
        self.model_.save(path, force)
