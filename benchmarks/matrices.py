"""Every function of `covdesc.spd`, on sizes that nothing was tuned to."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import peers, timing
from benchmarks.timing import compare
from covdesc import spd
from tests import reference

SIZES = ((3, 1), (11, 9), (200, 1), (200, 9), (3, 100_000), (11, 100_000), (50, 1000), (200, 90))


def in_chunks(function, stack):
    """Threads would only slow the peer down on a small input."""
    return timing.in_chunks(function, stack) if stack.size > 100_000 else function(stack)


def _mapped(function, x, at):
    root, inverse = (reference.spectral(lambda v, p=p: v**p, at) for p in (0.5, -0.5))
    return root @ reference.spectral(function, inverse @ x @ inverse) @ root


def _inner_product(both, at):
    whitened = np.linalg.inv(at) @ both
    return np.einsum("nij,nji->n", whitened[:, 0], whitened[:, 1])


def _unvec(v):
    dim = int((2 * v.shape[-1]) ** 0.5)
    (i, j), out = np.triu_indices(dim), np.empty((len(v), dim, dim))
    out[:, i, j] = out[:, j, i] = v / np.where(i == j, 1, np.sqrt(2))
    return out


def _flat_pairwise(x, y, function=np.asarray):
    return cdist(*(function(m).reshape(len(m), -1) for m in (x, y)))


def _iterated_mean(x, metric):
    """The usual fixed points, to 1e-8."""
    centre = x.mean(axis=0)
    for _ in range(100):
        if metric == "stein":
            new = np.linalg.inv(
                in_chunks(lambda m, c=centre: np.linalg.inv(m + c), x).mean(axis=0) * 2
            )
        else:
            new = _mapped(
                np.exp, in_chunks(partial(_mapped, np.log, at=centre), x).mean(axis=0), centre
            )
        if np.linalg.norm(new - centre) < 1e-8 * np.linalg.norm(centre):
            break
        centre = new
    return centre


def _jobs(x, y):
    s, at = spd.logm(x), y[0]
    v = spd.vec(s)
    pairwise = {
        "stein": peers.stein_pairwise,
        "airm": peers.airm_pairwise,
        "logeuclid": partial(_flat_pairwise, function=reference.logm),
        "euclid": _flat_pairwise,
    }
    for metric, peer in pairwise.items():
        ours = partial(spd.pairwise_distances, x, y, metric=metric)
        yield f"pairwise_distances, {metric}", ours, partial(in_chunks, partial(peer, y=y), x)
    yield "logm", partial(spd.logm, x), partial(in_chunks, reference.logm, x)
    yield "expm", partial(spd.expm, s), partial(in_chunks, partial(reference.spectral, np.exp), s)
    yield (
        "log_map",
        partial(spd.log_map, x, at),
        partial(in_chunks, partial(_mapped, np.log, at=at), x),
    )
    yield (
        "exp_map",
        partial(spd.exp_map, s, at),
        partial(in_chunks, partial(_mapped, np.exp, at=at), s),
    )
    yield (
        "inner_product",
        partial(spd.inner_product, s, x, at),
        partial(in_chunks, partial(_inner_product, at=at), np.stack([s, x], axis=1)),
    )
    yield "vec", partial(spd.vec, s), partial(in_chunks, reference.vec, s)
    yield "unvec", partial(spd.unvec, v), partial(in_chunks, _unvec, v)
    for metric in ("stein", "airm") if len(x) > 1 else ():
        some = x[: max(9, len(x) // 10)]
        yield (
            f"mean of {len(some)}, {metric}",
            partial(spd.mean, some, metric=metric),
            partial(_iterated_mean, some, metric),
        )


def rows():
    for dim, count in SIZES:
        x = reference.random_spd(count, dim, 10)
        y = reference.random_spd(min(count, 5), dim, 10, seed=1)
        for name, ours, theirs in _jobs(x, y):
            yield from compare(
                f"{name}; {count} of d = {dim}", ours, {"NumPy": (theirs, None)}, budget=0.03
            )
