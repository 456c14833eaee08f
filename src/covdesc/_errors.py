"""The exceptions and warnings of covdesc."""


class CovdescError(Exception):
    """Base of every error that covdesc raises for bad input.

    Examples
    --------
    >>> import covdesc
    >>> try:
    ...     covdesc.read_dataset("missing")
    ... except covdesc.CovdescError as error:
    ...     print(error)
    missing does not exist
    """


class InputError(CovdescError, ValueError):
    """An argument, setting or data set cannot be used as given."""


class MatrixError(InputError):
    """A matrix is not finite, symmetric and positive definite; the message has its index.

    Examples
    --------
    >>> import covdesc
    >>> covdesc.spd.logm([[[1.0]], [[-1.0]]])
    Traceback (most recent call last):
    covdesc._errors.MatrixError: X[1] is not positive definite: its eigenvalues run from -1 to -1
    """


class MediaError(InputError):
    """A picture or clip cannot be read."""


class ModelFileError(InputError):
    """A model file is damaged, was not written by covdesc, or is from a newer version."""


class OutputError(CovdescError, OSError):
    """A file cannot be written."""


class ClusterError(CovdescError, OSError):
    """A Dask cluster has lost its scheduler or all its workers."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it reached its tolerance."""
