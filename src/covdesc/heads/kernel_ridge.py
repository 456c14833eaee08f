"""Kernel ridge regression on landmarks, whose cost grows linearly with the items.

The scores are sums of kernel values to a fixed sample of the items (Nystrom's method), as an SVM's
are to its support vectors. Each fold's normal equations are summed once and serve every ridge.
"""

from collections.abc import Callable

import numpy as np

from covdesc._runtime.pool import imap, serial_blas, spans
from covdesc._runtime.progress import track
from covdesc._types import Floats, Ints
from covdesc.data.splits import NEVER_HELD_OUT, assign_folds
from covdesc.heads.base import Fit, TrainingSet
from covdesc.heads.calibration import balancing_weights
from covdesc.heads.kernel_machine import KernelMachine
from covdesc.heads.search import Trial, score_trial

_ROWS_AT_ONCE = 512
_BATCH_VALUES = 1 << 24
_RIDGES = (1.0, 0.1, 0.01)
"""In units of the items' variance in the kernel's feature space."""


def _choose_landmarks(classes: Ints, count: int, seed: int) -> Ints:
    """A sample that takes from every class in turn."""
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    turns = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return np.sort(order[np.argsort(turns, kind="stable")[: max(count, classes.max() + 1)]])


def _solve(
    kernel_of: Callable[[Ints], Floats], own: Floats, classes: Ints, folds: Ints, gamma: float
) -> tuple[Floats, Floats, Trial]:
    """Duals (landmark, class), biases (1, class) and the best trial.

    `kernel_of(rows)` gives the kernel values from some items to the landmarks, and `own` has those
    among the landmarks.
    """
    size, weights = int(classes.max()) + 1, balancing_weights(classes)
    own = own.astype(np.float64)
    centre, variance = own.mean(axis=0), max(own.diagonal().mean() - own.mean(), 1e-30)
    spectrum, axes = np.linalg.eigh(own - centre - centre[:, None] + centre.mean())
    kept = spectrum > 1e-4 * variance
    whitener = (axes[:, kept] / np.sqrt(spectrum[kept])).astype(np.float32)
    features = np.ones((len(classes), whitener.shape[1] + 1), np.float32)

    def sums(rows: Ints) -> tuple[int, Floats]:
        features[rows, :-1] = (kernel_of(rows) - centre.astype(np.float32)) @ whitener
        targets = np.where(classes[rows, None] == np.arange(size), 1, -1)
        both = np.hstack([features[rows], targets], dtype=np.float32)
        return folds[rows[0]], (features[rows].T * weights[rows].astype(np.float32)) @ both

    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    batches = [rows[part] for rows in members for part in spans(len(rows), _ROWS_AT_ONCE)]
    width = features.shape[1]
    normal = {fold: np.zeros((width, width + size)) for fold in np.unique(folds)}
    for fold, part in track(imap(sums, batches), "Comparing with landmarks", len(batches)):
        normal[fold] += part
    whole = sum(normal.values(), np.zeros((width, width + size)))

    def fit(equations: Floats, ridge: float) -> Floats:
        penalty = np.diag(np.append(np.full(width - 1, ridge * variance), 1e-9))
        return np.linalg.solve(equations[:, :width] + penalty, equations[:, width:])

    def attempt(ridge: float) -> Trial:
        scores = np.zeros((len(classes), size))
        for fold in set(normal) - {NEVER_HELD_OUT}:
            solution = fit(whole - normal[fold], ridge).astype(np.float32)
            scores[folds == fold] = features[folds == fold] @ solution
        return score_trial(classes, folds, gamma, 1 / (ridge * variance), scores)

    ridge, best = min(
        zip(_RIDGES, imap(attempt, _RIDGES), strict=True), key=lambda pair: pair[1].loss
    )
    solution = fit(whole, ridge)
    duals = (whitener @ solution[:-1]).astype(np.float32)
    return duals, (solution[-1] - centre @ duals)[None], best


class KernelRidge(KernelMachine, frozen=True):
    """The weighting and gamma are tuned on the landmarks, and the ridge on all the items."""

    def fit(self, data: TrainingSet, seed: int) -> Fit[KernelMachine]:
        kernel, store = self.function, data.descriptors
        rows_at_once = max(1, _BATCH_VALUES // sum(store.parts.values()))

        def compare(rows: Ints) -> Floats:
            points = kernel.points(kernel.vectors(store[rows].loaded()), tuned.scaler, False)
            return space.against(points, batch_invariant=False)

        def kernel_of(rows: Ints) -> Floats:
            compared = [compare(rows[part]) for part in spans(len(rows), rows_at_once)]
            return kernel.values(np.concatenate(compared), gamma)

        with serial_blas:
            landmarks = _choose_landmarks(data.classes, self.landmarks, seed)
            tuned = self._tune(data, landmarks, seed, pairwise=False)
            space, gamma = kernel.space(tuned.points, list(store.parts.values())), tuned.trial.gamma
            folds = assign_folds(data.classes, data.groups, self.inner_folds, seed)
            own = kernel.values(tuned.compared, gamma)
            duals, biases, trial = _solve(kernel_of, own, data.classes, folds, gamma)
            return self._fit_from(data, tuned, {"duals": duals, "biases": biases}, trial)
