"""Dot products of long float32 vectors, with bits that do not depend on the thread count."""

from itertools import combinations_with_replacement

import numpy as np

from covdesc._runtime.pool import for_each, imap, serial_blas, spans
from covdesc._runtime.progress import track
from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS, total
from covdesc._simd.pointers import load_first, pointer
from covdesc._types import Floats

_RUN = 4 * FLOATS
_TILE = 256
_CACHED_VALUES = 1 << 17


def gram_matrix(x: Floats) -> Floats:
    out = np.empty((len(x), len(x)), np.float32)

    def fill(tile: tuple[slice, ...]) -> None:
        out[tile] = x[tile[0]] @ x[tile[1]].T
        out[tile[::-1]] = out[tile].T

    tiles = list(combinations_with_replacement(spans(len(x), _TILE), 2))
    with serial_blas:
        for _ in track(imap(fill, tiles), "Comparing items", len(tiles)):
            pass
    return out


@kernel
def _dots(x: Floats, y: Floats, out: Floats) -> None:
    runs, rest = x.shape[1] // _RUN, x.shape[1] % _RUN
    for j in range(len(y)):
        for i in range(len(x)):
            a, b = pointer(x[i], _RUN), pointer(y[j], _RUN)
            sums = load_first(a + runs, rest) * load_first(b + runs, rest)
            for run in range(runs):
                sums += a[run] * b[run]
            out[i, j] = total(sums)


def dots(x: Floats, y: Floats) -> Floats:
    """x y'. Unlike BLAS, it gives a row the same bits whatever rows come with it."""
    out = np.empty((len(x), len(y)), np.float32)
    rows = max(1, min(64, _CACHED_VALUES // x.shape[1]))
    for_each(lambda part: _dots(x[part], y, out[part]), spans(len(x), rows))
    return out
