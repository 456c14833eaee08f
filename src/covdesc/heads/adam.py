"""Training a `Network` by Adam on the cross-entropy, with input noise and a group lasso.

The whole loop is one kernel, so that several networks train at once, in milliseconds each.
"""

import math
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import Lanes, filled, total, where
from covdesc._simd.memory import zeros
from covdesc._simd.pointers import Pointer, pointer
from covdesc._types import Floats, Ints
from covdesc.heads.network import Network

UNITS = 32
_BATCH = 128
_RATE = 0.01
_NOISE_POOL = 1 << 15
_TINY = 1e-12
"""Keeps decaying numbers from becoming subnormal, which many processors handle slowly."""


@dataclass(frozen=True)
class Penalties:
    gains: Floats
    """A factor on each standardised feature: the lower, the dearer its use. 0 leaves it out."""
    noise: Floats
    """The standard deviation of the noise on each, before its gain."""
    drift: Floats
    """The same for noise that all features of a row share, as from a change of brightness."""
    decay: float
    lasso: float
    """On the norm of each feature's weights, so that a feature that adds little is dropped."""


@cache
def _noise() -> Floats:
    """Each row of a batch takes a random stretch of this, since drawing anew would be slower."""
    return np.random.default_rng(0).standard_normal(2 * _NOISE_POOL, np.float32)


@helper
def _four_products(
    a: Pointer, across: int, along: int, count: int, b: Pointer
) -> tuple[Lanes, ...]:
    """For i below 4, the sum over n of a[i across + n along] b[n]."""
    p = q = r = s = filled(b, 0.0)
    for n in range(count):
        at, row = a + n * along, b[n]
        p, q = p + row * at[0], q + row * at[across]
        r, s = r + row * at[2 * across], s + row * at[3 * across]
    return p, q, r, s


@helper
def _update(state: Pointer, size: int, gradient: Lanes, rate: float, correction: float) -> None:
    """One step of Adam. A weight's two moments lie `size` and twice `size` after it."""
    gradient += _TINY
    first = state[size] * 0.9 + gradient * 0.1
    second = state[2 * size] * 0.99 + gradient * gradient * 0.01
    state[size], state[2 * size] = first, second
    state[0] -= first * rate / (math.sqrt(second * correction) + 1e-8)


@helper
def _backpropagate(
    unit: Lanes, output: Pointer, target: Floats, errors: Pointer, gradients: Pointer
) -> Lanes:
    """The gradient at one row's hidden units. Those of the output layer are added up."""
    classes, best = len(target), np.float32(-np.inf)
    for k in range(classes):
        errors[k] = total(unit * output[k] + output[classes + k] * (1 / UNITS))
        best = max(best, errors[k])
    scale = np.float32(0)
    for k in range(classes):
        errors[k] = math.exp(max(errors[k] - best, np.float32(-30)))
        scale += errors[k]
    back = filled(unit, 0.0)
    for k in range(classes):
        error = (errors[k] / scale - target[k]) * np.float32(1 / _BATCH)
        gradients[k] += unit * error
        gradients[classes + k] += error
        back += output[k] * error
    return where(unit > 0.0, back, 0.0)


@kernel
def _train(
    rows: Floats,
    targets: Floats,
    draws: Ints,
    pool: Floats,
    gains: Floats,
    noise: Floats,
    drift: Floats,
    decay: float,
    lasso: float,
    state: Floats,
    batch: Floats,
    room: Floats,
) -> None:
    """`state` holds the hidden weights, their bias, and the output weights and biases.

    The last column of `batch` is 1, and an output bias fills a whole row.
    """
    used, width, classes, size = len(gains), batch.shape[1], targets.shape[1], state.shape[1]
    hidden, units, inputs = pointer(state, UNITS), pointer(room, UNITS), pointer(batch, 1)
    output, gradients = hidden + width, units + _BATCH
    errors = pointer(gradients + 2 * classes, 1)
    for step in range(len(draws)):
        for n in range(_BATCH):
            row, z = pointer(rows[draws[step, n, 0]], 1), pointer(pool, 1) + draws[step, n, 1]
            to, gain, deviation = inputs + n * width, pointer(gains, 1), pointer(noise, 1)
            direction, shift = pointer(drift, 1), z[used]
            for d in range(used):
                to[d] = (row[d] + deviation[d] * z[d] + direction[d] * shift) * gain[d]
        for k in range(2 * classes):
            gradients[k] = 0.0
        for n in range(0, _BATCH, 4):
            sums = _four_products(inputs + n * width, width, 1, width, hidden)
            units[n], units[n + 1], units[n + 2], units[n + 3] = sums
        for n in range(_BATCH):
            target = targets[draws[step, n, 0]]
            units[n] = _backpropagate(max(units[n], 0.0), output, target, errors, gradients)
        rate = _RATE * (1 - step / len(draws)) / (1 - 0.9 ** (step + 1))
        correction = 1 / (1 - 0.99 ** (step + 1))
        for first in range(0, width, 4):
            sums = _four_products(inputs + first, 1, width, _BATCH, units)
            for i in range(4):
                weights, penalty = hidden[first + i], 0.0
                if first + i < used:
                    penalty = decay + lasso / math.sqrt(total(weights * weights) + 1e-6)
                _update(hidden + (first + i), size, sums[i] + weights * penalty, rate, correction)
        for k in range(2 * classes):
            gradient = gradients[k] + output[k] * (decay if k < classes else 0.0)
            _update(output + k, size, gradient, rate, correction)


def train_network(
    rows: Floats, targets: Floats, chosen: Ints, penalties: Penalties, steps: int, seed: int
) -> Network:
    """Fit the `chosen` standardised rows to their target probabilities."""
    rng, classes = np.random.default_rng(seed), targets.shape[1]
    used = int(np.flatnonzero(penalties.gains)[-1]) + 1
    gains, noise, drift = (a[:used].astype(np.float32) for a in astuple(penalties)[:3])
    width = (used + 4) // 4 * 4
    state = zeros((3, width + 2 * classes, UNITS), np.float32)
    weights, batch = state[0], zeros((_BATCH, width), np.float32)
    weights[:used] = rng.normal(0, used**-0.5, (used, UNITS))
    weights[width : width + classes] = rng.normal(0, UNITS**-0.5, (classes, UNITS))
    batch[:, -1] = 1
    draws = rng.integers((len(chosen), _NOISE_POOL), size=(steps, _BATCH, 2))
    draws[..., 0] = chosen[draws[..., 0]]
    room = zeros((_BATCH + 3 * classes, UNITS), np.float32)
    penalty = float(penalties.decay), float(penalties.lasso)
    _train(rows, targets, draws, _noise(), gains, noise, drift, *penalty, state, batch, room)
    hidden = np.zeros((rows.shape[1], UNITS), np.float32)
    hidden[:used] = weights[:used] * gains[:, None]
    output, bias = weights[width : width + classes].T.copy(), weights[width + classes :, 0].copy()
    return Network(hidden, weights[width - 1].copy(), output, bias)
