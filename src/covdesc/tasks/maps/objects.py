"""Connected components of a label map, found by strips so that memory stays small."""

import numpy as np

from covdesc._runtime.pool import imap, spans
from covdesc._types import Array, Floats

_STRIP_PIXELS = 1 << 20


def _pieces(labels: Array, levels: Array, rows: slice) -> tuple[Floats, Array]:
    """A strip's components, and the number of each pixel's in its first and last row."""
    from scipy import ndimage

    labels, numbers, classes = labels[rows], np.zeros(labels[rows].shape, np.int32), list[int]()
    for k in np.flatnonzero(np.bincount(labels.ravel())).tolist():
        inside = labels == k
        own, count = ndimage.label(inside, np.ones((3, 3)))
        np.add(own, len(classes), out=numbers, where=inside)
        classes += [k] * count
    windows = filter(None, ndimage.find_objects(numbers))
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in windows]
    sums = (np.bincount(numbers.ravel(), weights)[1:] for weights in (None, levels[rows].ravel()))
    corners = np.add(boxes, (0, rows.start, 0, rows.start))
    return np.column_stack([classes, *sums, corners]), numbers[[0, -1]] - 1


def connected_components(labels: Array, levels: Array) -> Floats:
    """For each 8-connected component: class, area, sum of levels, left, top, right and bottom."""
    from scipy.sparse import coo_array, csgraph

    strips = spans(len(labels), max(1, _STRIP_PIXELS // labels.shape[1]))
    tables, borders = zip(*imap(lambda rows: _pieces(labels, levels, rows), strips), strict=True)
    pieces, firsts = np.vstack(tables), np.cumsum([0, *map(len, tables)])
    pairs = [np.empty((2, 0), np.intp)]
    for k in range(1, len(strips)):
        above, below = borders[k - 1][1] + firsts[k - 1], borders[k][0] + firsts[k]
        touching = np.hstack([(above, below), (above[1:], below[:-1]), (above[:-1], below[1:])])
        pairs.append(np.unique(touching[:, np.equal(*pieces[touching, 0])], axis=1))
    ones, others = np.hstack(pairs)
    graph = coo_array((np.ones(len(ones), bool), (ones, others)), shape=(len(pieces),) * 2)
    count, owners = csgraph.connected_components(graph, directed=False)
    order = np.argsort(owners, kind="stable")
    pieces, starts = pieces[order], np.searchsorted(owners[order], np.arange(count))
    joins = (np.minimum, np.add, np.add, np.minimum, np.minimum, np.maximum, np.maximum)
    whole = np.column_stack([j.reduceat(c, starts) for j, c in zip(joins, pieces.T, strict=True)])
    return np.asarray(whole[np.lexsort((whole[:, 3], whole[:, 4], whole[:, 0]))])
