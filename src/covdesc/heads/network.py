"""A network with one hidden layer, on rows of features or on every pixel of a tile.

The hidden layer is linear before its ReLU. So features on a coarse lattice are multiplied there,
and only the product is interpolated.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import spans
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, Lanes, filled, picked, where
from covdesc._simd.memory import aligned, zeros
from covdesc._simd.pointers import Pointer, pointer
from covdesc._stage import stored
from covdesc._types import Array, Arrays, Floats, Ints
from covdesc.features.base import LazyRows
from covdesc.regions.lattice import CELL, node_count

RUN = 4 * FLOATS
"""The pixels that the kernel takes at once. A band's width is a multiple of this."""

_NODES = 768
"""Nodes whose features stay in the second-level cache until they are multiplied."""
_RAMP = np.tile(np.arange(CELL, dtype=np.float32) / CELL, FLOATS)


@dataclass(frozen=True)
class Network:
    hidden: Floats
    """Of shape (features, units)."""
    hidden_bias: Floats
    output: Floats
    """Of shape (units, classes)."""
    output_bias: Floats

    @classmethod
    def from_arrays(cls, arrays: Arrays, features: int, classes: int) -> Self:
        hidden = stored(arrays, "hidden", np.float32, features, None)
        if (units := hidden.shape[1]) not in range(2, 1025, 2):
            raise InputError("its network is malformed")
        return cls(
            hidden,
            stored(arrays, "hidden_bias", np.float32, units),
            stored(arrays, "output", np.float32, units, classes),
            stored(arrays, "output_bias", np.float32, classes),
        )

    def as_arrays(self) -> Arrays:
        return dict(vars(self))

    @classmethod
    def averaged(cls, networks: Sequence[Self], weights: Floats) -> Self:
        """One wider network, whose logits are the weighted sum of theirs."""
        pairs = list(zip(networks, weights.astype(np.float32), strict=True))
        return cls(
            np.hstack([network.hidden for network in networks]),
            np.hstack([network.hidden_bias for network in networks]),
            np.vstack([network.output * weight for network, weight in pairs]),
            np.sum([network.output_bias * weight for network, weight in pairs], axis=0),
        )

    def shifted(self, logits: Floats) -> Self:
        return replace(self, output_bias=(self.output_bias + logits).astype(np.float32))

    def on_raw_features(self, mean: Floats, scale: Floats) -> Self:
        """This network, with the standardisation of its inputs folded in."""
        hidden = self.hidden / scale[:, None]
        return replace(self, hidden=hidden, hidden_bias=self.hidden_bias - mean @ hidden)

    def among(self, places: Ints, count: int) -> Self:
        """With its classes at these places among `count`, of which the others never win."""
        output = np.zeros((len(self.output), count), np.float32)
        bias = np.full(count, -1e30, np.float32)
        output[:, places], bias[places] = self.output, self.output_bias
        return replace(self, output=output, output_bias=bias)

    def logits(self, rows: Floats) -> Floats:
        units = np.maximum(rows @ self.hidden + self.hidden_bias, 0)
        return np.asarray(units @ self.output + self.output_bias)

    def _coarse_units(
        self, grids: Sequence[tuple[int, LazyRows]], shape: tuple[int, ...]
    ) -> Floats:
        """What the bias and the lattices add to each unit, as planes with a stride of 4.

        They are padded, since the kernel takes whole bands and runs.
        """
        units, first = len(self.hidden_bias), len(self.hidden) - sum(v.shape[2] for _, v in grids)
        products = dict[int, Floats]()
        for stride, values in grids:
            weights = self.hidden[first : (first := first + values.shape[2])]
            product = _projected(values, weights)
            products[stride] = np.add(product, products.get(stride, 0), out=product)
        out = aligned((units, shape[0] // CELL + 4, -(-shape[1] // RUN) * FLOATS + 1), np.float32)
        out[:] = self.hidden_bias[:, None, None]
        coarser, stride = None, max(products, default=0)
        while stride >= CELL:
            size = [node_count(side, stride) for side in shape]
            own = products[stride] if stride in products else zeros((units, *size), np.float32)
            if coarser is not None:
                _add_doubled(coarser, own)
            coarser, stride = own, stride // 2
        if coarser is not None:
            out[:, : coarser.shape[1], : coarser.shape[2]] += coarser
        return out

    def label(
        self,
        bands: Iterable[tuple[int, Floats]],
        grids: Sequence[tuple[int, LazyRows]],
        labels: Array,
        confidence: Array,
    ) -> None:
        """Fill a tile's uint8 arrays with each pixel's class, and its probability out of 255."""
        (height, width), units = labels.shape, len(self.hidden_bias)
        coarse = self._coarse_units(grids, labels.shape)
        room = aligned((2 * units + len(self.output_bias) + 1, RUN), np.float32)
        weights = np.ascontiguousarray(self.hidden.T)
        for top, band in bands:
            out = np.empty((2, *band.shape[1:]), np.uint8)
            _label_band(band, coarse, top, weights, self.output, self.output_bias, _RAMP, room, out)
            rows = slice(top, min(top + band.shape[1], height))
            labels[rows], confidence[rows] = out[:, : rows.stop - top, :width]


def _projected(values: LazyRows, weights: Floats) -> Floats:
    """The features times the weights, as a plane for each unit."""
    height, width, count = values.shape
    out = aligned((weights.shape[1], height * width), np.float32)
    for rows in spans(height, max(1, _NODES // width)):
        values.write(rows, slab := aligned((rows.stop - rows.start, width, count), np.float32))
        nodes = slice(rows.start * width, rows.stop * width)
        np.matmul(weights.T, slab.reshape(-1, count).T, out=out[:, nodes])
    return out.reshape(-1, height, width)


@kernel
def _add_doubled(coarse: Floats, fine: Floats) -> None:
    """Add the bilinear interpolation of planes to planes with half their stride."""
    half, quarter, width = np.float32(0.5), np.float32(0.25), fine.shape[2]
    for k in range(len(fine)):
        for y in range(fine.shape[1]):
            a, b = pointer(coarse[k, y // 2], 1), pointer(coarse[k, (y + 1) // 2], 1)
            to = pointer(fine[k, y], 1)
            for x in range(width // 2):
                to[2 * x] += half * (a[x] + b[x])
                to[2 * x + 1] += quarter * (a[x] + b[x] + a[x + 1] + b[x + 1])
            if width % 2:
                to[width - 1] += half * (a[width // 2] + b[width // 2])


@helper
def _along_row(nodes: Pointer, ramp: Lanes) -> Lanes:
    left = picked(pointer(nodes, FLOATS)[0], 0, 1, CELL)
    return left + (picked(pointer(nodes + 1, FLOATS)[0], 0, 1, CELL) - left) * ramp


@helper
def _exp_of_negative(value: Lanes) -> Lanes:
    """To four decimals, which is finer than the 255 levels that are kept."""
    small = max(value, -16.0) * (1 / 64)
    power = 1.0 + small * (1.0 + small * (0.5 + small * (1 / 6)))
    for _ in range(6):
        power = power * power
    return power


@helper
def _write_best(logits: Pointer, classes: int, labels: Pointer, confidence: Pointer) -> None:
    best, label = logits[0], filled(logits, 0.0)
    for k in range(1, classes):
        label, best = where(logits[k] > best, np.float32(k), label), max(best, logits[k])
    total = filled(logits, 0.0)
    for k in range(classes):
        total += _exp_of_negative(logits[k] - best)
    logits[0], logits[1] = label, 255.0 / total + 0.5
    numbers = pointer(logits, 1)
    for x in range(RUN):
        labels[x], confidence[x] = np.int32(numbers[x]), np.int32(numbers[RUN + x])


@kernel
def _label_band(
    band: Floats,
    coarse: Floats,
    top: int,
    hidden: Floats,
    output: Floats,
    bias: Floats,
    ramp: Floats,
    room: Floats,
    out: Array,
) -> None:
    (channels, height, width), (units, classes) = band.shape, output.shape
    above, plane = pointer(room, RUN), height * width // RUN
    slope, logits, fractions = above + units, above + 2 * units, pointer(ramp, RUN)[0]
    for first in range(0, height, CELL):
        node = (top + first) // CELL
        for x in range(0, width, RUN):
            for u in range(units):
                nodes = pointer(coarse[u, node], 1) + x // CELL
                above[u] = _along_row(nodes, fractions)
                slope[u] = _along_row(nodes + coarse.shape[2], fractions) - above[u]
            for y in range(first, first + CELL):
                sharp = pointer(pointer(band[0, y], 1) + x, RUN)
                for k in range(classes):
                    logits[k] = bias[k]
                for u in range(0, units, 2):
                    one = above[u] + slope[u] * ramp[y - first]
                    other = above[u + 1] + slope[u + 1] * ramp[y - first]
                    for c in range(channels):
                        one += sharp[c * plane] * hidden[u, c]
                        other += sharp[c * plane] * hidden[u + 1, c]
                    one, other = max(one, 0.0), max(other, 0.0)
                    for k in range(classes):
                        logits[k] += one * output[u, k] + other * output[u + 1, k]
                _write_best(logits, classes, pointer(out[0, y], 1) + x, pointer(out[1, y], 1) + x)
