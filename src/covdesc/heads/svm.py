"""The calibrated support vector machine."""

from typing import Annotated

import numpy as np
from msgspec.structs import asdict, replace

from covdesc._runtime.pool import serial_blas
from covdesc._runtime.progress import log
from covdesc._stage import make_stage, setting
from covdesc.heads import smo
from covdesc.heads.base import Fit, TrainingSet
from covdesc.heads.kernel_machine import KernelMachine
from covdesc.heads.kernel_ridge import KernelRidge
from covdesc.heads.search import costs_of

_FEW_DIMENSIONS = 256


class Svm(KernelMachine, frozen=True):
    """Its cost grows with the square of the items, so a large set goes to `KernelRidge`."""

    pairwise: Annotated[bool, setting("one against one, not one against the rest")] | None = None

    def _is_too_large(self, count: int) -> bool:
        return count > 2 * self.landmarks

    def _kept_items(self, count: int) -> int:
        return self.landmarks if self._is_too_large(count) else count

    def fit(self, data: TrainingSet, seed: int) -> Fit[KernelMachine]:
        count, length = len(data.classes), sum(data.descriptors.parts.values())
        if self._is_too_large(count):
            log.info("Past %s items, the head is kernel-ridge, not svm", f"{2 * self.landmarks:,}")
            ridge: KernelRidge = make_stage(KernelRidge, asdict(self))
            return ridge.fit(data, seed)
        if (pairwise := self.pairwise) is None:
            # In few dimensions, no hyperplane may separate a class from all the rest.
            pairwise = self.kernel == "linear" and length <= min(_FEW_DIMENSIONS, count)
        with serial_blas:
            tuned = self._tune(data, rows := np.arange(count), seed, pairwise)
            gram, path = self._problem(tuned.compared, tuned.trial.gamma)
            costs, path = costs_of(data.classes, rows), path[path <= tuned.trial.cost]
            duals, biases = smo.solve(gram, data.classes, costs, path, pairwise)
            solution = {"duals": duals[-1], "biases": biases[-1]}
            return replace(self, pairwise=pairwise)._fit_from(data, tuned, solution, tuned.trial)
