"""Minimising a geodesically convex function of an SPD matrix, by L-BFGS.

The point is kept as M = F F', and a step S moves F to F exp(S / 2). That carries the frame F
parallel along the geodesic, so gradients from different points compare as they are, and all
tolerances are free of scale.
"""

import warnings
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from covdesc._errors import ConvergenceWarning
from covdesc._runtime.pool import serial_blas
from covdesc._types import Floats
from covdesc.spd._layout import pack
from covdesc.spd._spectral import gram, half_exponentials
from covdesc.spd._stack import Stack

Objective: TypeAlias = Callable[[Stack, Floats], tuple[float, Floats]]
"""From M and its frame to the value and the gradient in that frame; curvature should be near 1."""

MAX_EVALUATIONS = 300
TOLERANCE = 1e-8
_AIM = 1e-11
_PATIENCE = 6
_LONGEST_STEP = 4.0


def stack_of(matrix: Floats) -> Stack:
    return Stack.of_packed(pack(matrix[None])[0], len(matrix))


def warn_unconverged(uncertainty: float) -> None:
    message = f"the mean did not converge: it may be off by {uncertainty:.1g} of its size"
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


def _newton_step(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    step, shares = -gradient, []
    for move, change in reversed(history):
        shares.append(np.vdot(move, step) / np.vdot(move, change))
        step = step - shares[-1] * change
    if history:
        move, change = history[-1]
        step = step * (np.vdot(move, change) / np.vdot(change, change))
    for (move, change), share in zip(history, reversed(shares), strict=True):
        step = step + (share - np.vdot(change, step) / np.vdot(move, change)) * move
    return step


def minimise(objective: Objective, frame: Floats) -> Floats:
    """The minimiser, from the start F F'. Warns if it cannot be pinned down to `TOLERANCE`."""

    def evaluate(at: Floats) -> tuple[float, Floats]:
        point = stack_of(gram(at))
        return objective(point, at) if np.isfinite(point.logdets[0]) else (np.inf, at)

    with serial_blas:
        value, gradient = evaluate(frame)
        history: deque[tuple[Floats, Floats]] = deque(maxlen=12)
        best, best_error, stalled, share = frame, np.inf, 0, 1.0
        for _ in range(MAX_EVALUATIONS if np.isfinite(value) else 0):
            step = _newton_step(gradient, history)
            error = float(max(np.linalg.norm(step), np.linalg.norm(gradient)) / len(frame) ** 0.5)
            stalled += 1
            if error < best_error:
                best, best_error, stalled = frame, error, 0
            if best_error < _AIM or stalled > _PATIENCE * (1 if best_error < TOLERANCE else 5):
                break
            step *= share * min(1.0, _LONGEST_STEP / error)
            moved = frame @ half_exponentials(step)
            new_value, new_gradient = evaluate(moved)
            # Near the minimum values differ by less than their rounding, but slopes still tell.
            flattened = np.vdot(new_gradient, step) < -0.8 * np.vdot(gradient, step)
            if not (new_value < value or (np.isfinite(new_value) and error < 1e-3 and flattened)):
                share /= 3
                continue
            if np.vdot(step, new_gradient - gradient) > 0:
                history.append((step, new_gradient - gradient))
            frame, value, gradient, share = moved, new_value, new_gradient, 1.0
        if best_error > TOLERANCE:
            warn_unconverged(best_error)
        return gram(best)
