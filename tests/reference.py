"""Each formula in plain NumPy, and in mpmath where doubles are not enough."""

import mpmath
import numpy as np

METRICS = ["stein", "airm", "logeuclid", "euclid"]


def random_spd(count, dim, condition=100.0, seed=0):
    """Matrices with random axes, whose eigenvalues span exactly `condition`."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((count, dim, dim)))[0]
    powers = rng.uniform(-0.5, 0.5, (count, 1, dim))
    if dim > 1:
        powers[..., :2] = -0.5, 0.5
    matrices = (axes * condition**powers) @ axes.mT
    return (matrices + matrices.mT) / 2


def spectral(function, matrices):
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def logm(matrices):
    return spectral(np.log, matrices)


def whiten(matrices, at):
    root = spectral(lambda v: v**-0.5, at)
    return root @ matrices @ root


def vec(matrices):
    i, j = np.triu_indices(matrices.shape[-1])
    return matrices[..., i, j] * np.where(i == j, 1, np.sqrt(2))


def distance(a, b, metric):
    if metric == "stein":
        logdets = [np.linalg.slogdet(m)[1] for m in ((a + b) / 2, a, b)]
        return np.sqrt(np.maximum(logdets[0] - (logdets[1] + logdets[2]) / 2, 0))
    if metric == "airm":
        return np.linalg.norm(np.log(np.linalg.eigvalsh(whiten(a, b))), axis=-1)
    return np.linalg.norm(logm(a) - logm(b) if metric == "logeuclid" else a - b, axis=(-2, -1))


def stein_step(matrices, centre, weights=None):
    return np.linalg.inv(np.average(np.linalg.inv((matrices + centre) / 2), 0, weights))


def mean(matrices, metric, weights=None):
    if metric == "euclid":
        return np.average(matrices, 0, weights)
    centre = spectral(np.exp, np.average(logm(matrices), 0, weights))
    for _ in range(0 if metric == "logeuclid" else 400):
        if metric == "stein":
            centre = stein_step(matrices, centre, weights)
        else:
            root = spectral(np.sqrt, centre)
            step = np.average(logm(whiten(matrices, centre)), 0, weights) / 3
            centre = root @ spectral(np.exp, step) @ root
    return centre


def _exact_spectral(function, matrix):
    values, vectors = mpmath.eigsy(matrix)
    return vectors * mpmath.diag([function(v) for v in values]) * vectors.T


def _doubles(matrix):
    return np.array(matrix.tolist(), float)


@mpmath.workdps(60)
def exact_logm(a):
    return _doubles(_exact_spectral(mpmath.log, mpmath.matrix(a.tolist())))


@mpmath.workdps(60)
def exact_geodesic(a, b, share):
    a, b = mpmath.matrix(a.tolist()), mpmath.matrix(b.tolist())
    root = _exact_spectral(mpmath.sqrt, a)
    return _doubles(root * _exact_spectral(lambda v: v**share, root**-1 * b * root**-1) * root)


@mpmath.workdps(60)
def exact_log_eigenvalues(a, b):
    """Logarithms of the generalised eigenvalues of the pair."""
    inverse = mpmath.cholesky(mpmath.matrix(a.tolist()), tol=0) ** -1
    values = mpmath.eigsy(inverse * mpmath.matrix(b.tolist()) * inverse.T, eigvals_only=True)
    return np.array([float(mpmath.log(v)) for v in values])


def intensity(picture):
    return picture @ np.array([0.299, 0.587, 0.114], picture.dtype)


def basic_channels(picture):
    grey = np.pad(intensity(picture), 1, "edge")
    here, left, right = grey[1:-1, 1:-1], grey[1:-1, :-2], grey[1:-1, 2:]
    above, below = grey[:-2, 1:-1], grey[2:, 1:-1]
    slopes = (right - left) / 2, (below - above) / 2
    bends = right + left - 2 * here, below + above - 2 * here
    return np.dstack([picture, *map(abs, slopes + bends)])


def covariance(samples, ridge=0.0, floor=0.0, mean_weight=0.0):
    samples = samples.reshape(-1, samples.shape[-1])
    matrix = np.atleast_2d(np.cov(samples.T, ddof=min(1, len(samples) - 1)))
    matrix += (ridge * np.trace(matrix) / len(matrix) + floor) * np.eye(len(matrix))
    if not mean_weight:
        return matrix
    lifted = np.append(mean_weight * samples.mean(axis=0, dtype=float), 1)
    return np.pad(matrix, (0, 1)) + np.outer(lifted, lifted)


def block_starts(length, block, stride, across):
    slack = max(0, length - block)
    gaps = min(slack, max(-(-slack // stride), across - 1))
    return np.arange(gaps + 1) * slack // max(gaps, 1)


def vlad(vectors, nearest, words):
    sums = np.array([(vectors[nearest == k] - word).sum(axis=0) for k, word in enumerate(words)])
    roots = (np.sign(sums) * np.sqrt(abs(sums))).ravel()
    return roots / np.linalg.norm(roots)


def gabor(speed, angle, reach=40, duration=10):
    """Faraki's eq. 13 over (t, y, x) for t >= 0, cut at three deviations and summing to zero."""
    t, y, x = np.meshgrid(np.arange(duration), *[np.arange(-reach, reach + 1)] * 2, indexing="ij")
    along = x * np.cos(angle) + y * np.sin(angle) + speed * t
    across = 0.5 * (-x * np.sin(angle) + y * np.cos(angle))
    wavelength = 2 * np.sqrt(1 + speed**2)
    sigma = 0.56 * wavelength
    taps = 0.5 / (2 * np.pi * sigma**2) * np.exp(-(along**2 + across**2) / (2 * sigma**2))
    taps *= np.cos(2 * np.pi * along / wavelength) * (
        np.maximum(abs(along), abs(across)) <= 3 * sigma
    )
    taps *= np.exp(-((t - 1.75) ** 2) / (2 * 2.75**2)) / (np.sqrt(2 * np.pi) * 2.75)
    taps[taps < 0] *= taps[taps > 0].sum() / -taps[taps < 0].sum()
    return taps


GABOR_BANK = [(speed, turn * np.pi / 4) for speed in range(4) for turn in range(4)]


def appearance_channels(picture):
    def root(size):
        return size / np.sqrt(size + np.float32(1e-6))

    opponents = np.dstack(
        [picture[..., 0] - picture[..., 1], picture[..., :2].mean(2) - picture[..., 2]]
    )
    padded = np.pad(opponents, [(1, 1), (1, 1), (0, 0)], "edge")
    slopes = (
        np.hypot(padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2
    )
    signed = (root(np.maximum(sign * opponents, 0)) / 2 for sign in (1, -1))
    axes = ((np.arange(n, dtype=picture.dtype) - (n - 1) / 2) * 0.6 / n for n in picture.shape[:2])
    y, x = np.meshgrid(*axes, indexing="ij")
    return np.dstack(
        [picture, root(basic_channels(picture)[..., 3:]), root(slopes), *signed, y, abs(x)]
    )
