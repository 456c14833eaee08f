"""Everything that covdesc raises on purpose."""


class CovdescError(Exception):
    """Base of every error that covdesc raises for bad input."""


class InputError(CovdescError, ValueError):
    """An argument, setting or data set cannot be used as given."""


class MatrixError(InputError):
    """A matrix is not finite, symmetric and positive definite; the message has its index."""


class MediaError(InputError):
    """A picture or clip cannot be read."""


class ModelFileError(InputError):
    """A model file is damaged, foreign or from a newer version."""


class OutputError(CovdescError, OSError):
    """A file cannot be written."""


class ClusterError(CovdescError, OSError):
    """A Dask cluster has lost its scheduler or all its workers."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it reached its tolerance."""
