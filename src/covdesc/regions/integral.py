"""Integral images: any rectangle's covariance in constant time.

Plain integral images cancel: a small box is the difference of huge sums. Here the channels are
centred, the sums restart every few rows, and the totals of those strips accumulate in two doubles.
"""

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, spans
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.pointers import Pointer, pointer
from covdesc._types import Floats, Ints
from covdesc.regions.moments import covariances, moments_length, triangle
from covdesc.spd.packed import batches, real_array, unpack

_STRIP = 16
_EPSILON = float(np.finfo(np.float64).eps)


@kernel
def _integrate(values: Floats, running: Floats, table: Floats, totals: Floats) -> None:
    """`table[y, x]` sums the strip's rows before y and columns before x; `totals` all its rows."""
    height, width, dim = values.shape
    length, sums = len(running), pointer(running, 1)
    for y in range(height):
        above = pointer(table[y], 1)
        below = pointer(table[y + 1], 1) if y + 1 < len(table) else pointer(totals, 1)
        for at in range(length):
            sums[at] = 0.0
        for x in range(width):
            pixel, start = pointer(values[y, x], 1), (x + 1) * length
            for i in range(dim):
                for j in range(i + 1):
                    sums[triangle(i) + j] += pixel[i] * pixel[j]
                sums[triangle(dim) + i] += pixel[i]
            for at in range(length):
                below[start + at] = above[start + at] + sums[at]


@helper
def _add_corners(table: Floats, top: int, bottom: int, left: int, right: int, out: Pointer) -> None:
    a, b = pointer(table[top, left], 1), pointer(table[top, right], 1)
    c, d = pointer(table[bottom, left], 1), pointer(table[bottom, right], 1)
    for at in range(table.shape[2]):
        out[at] += (d[at] - b[at]) - (c[at] - a[at])


@kernel
def _look_up(table: Floats, high: Floats, low: Floats, boxes: Ints, out: Floats) -> None:
    for n in range(len(boxes)):
        x = boxes[n, 0]
        y = boxes[n, 1]
        right = boxes[n, 0] + boxes[n, 2]
        bottom = boxes[n, 1] + boxes[n, 3]
        moments = pointer(out[n], 1)
        _add_corners(high, y // _STRIP, bottom // _STRIP, x, right, moments)
        _add_corners(table, y, bottom, x, right, moments)
        _add_corners(low, y // _STRIP, bottom // _STRIP, x, right, moments)
        moments[table.shape[2]] = boxes[n, 2] * boxes[n, 3]


def checked_boxes(boxes: ArrayLike, height: int, width: int) -> Ints:
    """Boxes of shape (..., 4), as whole numbers that lie inside a picture."""
    given = real_array(boxes, "boxes")
    if given.shape[-1:] != (4,) or not np.isfinite(given).all() or (given % 1).any():
        raise InputError("a box is four whole numbers: x, y, width and height")
    flat = given.reshape(-1, 4).astype(np.float64)
    inside = (flat[:, :2] >= 0) & (flat[:, 2:] > 0) & (flat[:, :2] + flat[:, 2:] <= (width, height))
    for box in flat[~inside.all(axis=1)][:1]:
        numbers = ",".join(f"{n:.0f}" for n in box)
        raise InputError(
            f"the box {numbers} is empty or reaches outside the {width}x{height} picture"
        )
    return np.ascontiguousarray(given, np.intp)


class IntegralImages:
    """The covariance of any rectangle in constant time.

    The integral images P of the channels and Q of their products give the covariance of S pixels as
    :math:`(Q - P P^T / S) / (S - 1)`. They take about 5 d (d + 3) bytes a pixel.

    Parameters
    ----------
    channels : array_like of shape (height, width, d)
        The features of each pixel.

    Raises
    ------
    InputError
        If the shape is wrong, or a value is not finite.

    References
    ----------
    Tsai and Chung (2018), Multiclass Object Classification Using Covariance Descriptors with Kernel
    SVM, section 2.2.

    Examples
    --------
    >>> ramp = np.arange(12.0).reshape(3, 4, 1)
    >>> IntegralImages(ramp).covariances([[0, 0, 2, 1], [0, 0, 1, 3]]).ravel()
    array([ 0.5, 16. ])
    """

    def __init__(self, channels: ArrayLike) -> None:
        values = real_array(channels, "channels")
        values = values[..., None] if values.ndim == 2 else values
        if values.ndim != 3 or not values.size:
            raise InputError(f"channels must have the shape (height, width, d), not {values.shape}")
        self._height, self._width, self._dim = height, width, dim = values.shape
        # A median is not dragged off by one wild value, which would spoil every box.
        self._centre = np.median(
            values[:: 1 + height // 64, :: 1 + width // 64].astype(float), (0, 1)
        )
        length = dim * (dim + 3) // 2
        self._table = np.zeros((height + 1, width + 1, length))
        self._high, self._low = np.zeros((2, height // _STRIP + 1, width + 1, length))

        def integrate(rows: slice) -> None:
            with np.errstate(invalid="ignore"):
                centred = np.subtract(values[rows], self._centre, dtype=np.float64, order="C")
            if not abs(centred).max() < 1e100:
                raise InputError("channels hold NaN, infinity or a value too large to square")
            strip = self._table[rows.start : rows.start + _STRIP]
            totals = self._high[rows.stop // _STRIP]
            _integrate(centred, np.empty(length), strip, totals)

        for_each(integrate, spans(height, _STRIP))
        for i in range(1, len(self._high)):
            before, strip = self._high[i - 1], self._high[i]
            total = before + strip
            taken = total - before  # Knuth's two-sum: what rounding lost goes to the low part.
            self._low[i] = self._low[i - 1] + ((before - (total - taken)) + (strip - taken))
            self._high[i] = total
        self._squares = np.cumsum(np.arange(1, dim + 1)) - 1
        """Where the moments hold each channel's sum of squares."""
        self._total_squares = self._moments(np.array([[0, 0, width, height]]))[:, self._squares]

    def _moments(self, boxes: Ints) -> Floats:
        out = np.zeros((len(boxes), moments_length(self._dim)))
        _look_up(self._table, self._high, self._low, boxes, out)
        return out

    def _zero_flat_channels(self, boxes: Ints, matrices: Floats) -> None:
        """Zero each channel whose variance is within the rounding error of the sums behind it."""
        variances = np.einsum("nii->ni", matrices)
        x, y, width, height = boxes.T
        share = (_EPSILON * (width + 2 * _STRIP) / np.maximum(width * height - 1, 1))[:, None]
        if not (suspect := variances <= share * self._total_squares).any():
            return
        rows = np.flatnonzero(suspect.any(axis=1))
        # A box's sums are differences of sums that start at the left edge and at a strip's top.
        behind = np.column_stack([0 * x, y - y % _STRIP, x + width, height + y % _STRIP])[rows]
        varies = variances[rows] > share[rows] * self._moments(behind)[:, self._squares]
        matrices[rows] = np.where(varies[:, :, None] & varies[:, None], matrices[rows], 0)

    def means(self, boxes: ArrayLike) -> Floats:
        """Compute the mean of each channel in each box.

        Parameters
        ----------
        boxes : array_like of shape (..., 4)
            Each is x, y, width and height, inside the picture.

        Returns
        -------
        ndarray of shape (..., d)
        """
        checked = checked_boxes(boxes, self._height, self._width)
        first = self._dim * (self._dim + 1) // 2
        sums = self._moments(checked.reshape(-1, 4))[:, first : first + self._dim + 1]
        means: Floats = sums[:, :-1] / sums[:, -1:] + self._centre
        return means.reshape(*checked.shape[:-1], self._dim)

    def covariances(self, boxes: ArrayLike, *, ridge: float = 0.0, floor: float = 0.0) -> Floats:
        """Compute the sample covariance of each box.

        Parameters
        ----------
        boxes : array_like of shape (..., 4)
            Each is x, y, width and height, inside the picture.
        ridge : float, default 0
            Added to the diagonal, times the mean eigenvalue.
        floor : float, default 0
            Added to the diagonal as it is.

        Returns
        -------
        ndarray of shape (..., d, d)
        """
        checked = checked_boxes(boxes, self._height, self._width)
        flat, dim = checked.reshape(-1, 4), self._dim
        out = np.empty((len(flat), dim, dim))

        def fill(part: slice) -> None:
            unpack(covariances(self._moments(flat[part]), dim), dim, out[part])
            self._zero_flat_channels(flat[part], out[part])
            if ridge or floor:
                variances = np.einsum("nii->ni", out[part])
                variances += ridge * variances.mean(axis=1, keepdims=True) + floor

        for_each(fill, batches(len(flat), dim, cost=8))
        return out.reshape(*checked.shape[:-1], dim, dim)
