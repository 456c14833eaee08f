"""SPD geometry in batched NumPy, written as fast as it plainly can be."""

import numpy as np


def logdets(stack):
    return 2 * np.log(np.linalg.cholesky(stack).diagonal(0, -2, -1)).sum(-1)


def stein_pairwise(x, y):
    halves, own = x / 2, logdets(x) / 2
    columns = [
        logdets(halves + c / 2) - own - logdet / 2 for c, logdet in zip(y, logdets(y), strict=True)
    ]
    return np.sqrt(np.maximum(columns, 0)).T


def airm_pairwise(x, y):
    whiteners = np.linalg.inv(np.linalg.cholesky(y))
    logs = (np.log(np.linalg.eigvalsh(w @ x @ w.T.copy())) for w in whiteners)
    return np.transpose([np.linalg.norm(values, axis=-1) for values in logs])
