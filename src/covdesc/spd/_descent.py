"""Minimising a geodesically convex function of an SPD matrix, by L-BFGS.

The point is kept as M = F F', and a step S moves F to F exp(S / 2). That parallel-transports the
frame F along the geodesic, so gradients at different points can be compared directly, and all
tolerances are scale-invariant.
"""

import warnings
from collections import deque
from collections.abc import Callable

import numpy as np

from covdesc._errors import ConvergenceWarning
from covdesc._runtime.pool import serial_blas
from covdesc._types import Floats
from covdesc.spd._layout import pack
from covdesc.spd._spectral import gram, half_exponentials
from covdesc.spd._stack import Stack

type Objective = Callable[[Stack, Floats], tuple[float, Floats]]
"""Takes M and its frame F, and returns the loss and its gradient in that frame.

The loss should be scaled so that its Hessian is near the identity.
"""

MAX_EVALUATIONS = 300
TOLERANCE = 1e-8
_TARGET_ERROR = 1e-11
_PATIENCE = 6
_MAX_STEP = 4.0


def stack_of(matrix: Floats) -> Stack:
    return Stack.of_packed(pack(matrix[None])[0], len(matrix))


def warn_unconverged(uncertainty: float) -> None:
    message = f"the mean did not converge: it may be off by {uncertainty:.1g} of its size"
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


def _lbfgs_direction(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion, over pairs of a step and the change of gradient that it caused."""
    step, alphas = -gradient, []
    for move, change in reversed(history):
        alphas.append(np.vdot(move, step) / np.vdot(move, change))
        step = step - alphas[-1] * change
    if history:
        move, change = history[-1]
        step = step * (np.vdot(move, change) / np.vdot(change, change))
    for (move, change), alpha in zip(history, reversed(alphas), strict=True):
        step = step + (alpha - np.vdot(change, step) / np.vdot(move, change)) * move
    return step


def minimise(objective: Objective, frame: Floats) -> Floats:
    """The minimiser, starting from F F'. Warns if its error may exceed `TOLERANCE`."""

    def evaluate(at: Floats) -> tuple[float, Floats]:
        point = stack_of(gram(at))
        return objective(point, at) if np.isfinite(point.logdets[0]) else (np.inf, at)

    with serial_blas:
        value, gradient = evaluate(frame)
        history: deque[tuple[Floats, Floats]] = deque(maxlen=12)
        best, best_error, stalled, step_size = frame, np.inf, 0, 1.0
        for _ in range(MAX_EVALUATIONS if np.isfinite(value) else 0):
            step = _lbfgs_direction(gradient, history)
            error = float(max(np.linalg.norm(step), np.linalg.norm(gradient)) / len(frame) ** 0.5)
            stalled += 1
            if error < best_error:
                best, best_error, stalled = frame, error, 0
            if best_error < _TARGET_ERROR or stalled > _PATIENCE * (
                1 if best_error < TOLERANCE else 5
            ):
                break
            step *= step_size * min(1.0, _MAX_STEP / error)
            moved = frame @ half_exponentials(step)
            new_value, new_gradient = evaluate(moved)
            # Near the minimum, losses differ by less than rounding error, so test the slope.
            flattened = np.vdot(new_gradient, step) < -0.8 * np.vdot(gradient, step)
            if not (new_value < value or (np.isfinite(new_value) and error < 1e-3 and flattened)):
                step_size /= 3
                continue
            if np.vdot(step, new_gradient - gradient) > 0:
                history.append((step, new_gradient - gradient))
            frame, value, gradient, step_size = moved, new_value, new_gradient, 1.0
        if best_error > TOLERANCE:
            warn_unconverged(best_error)
        return gram(best)
