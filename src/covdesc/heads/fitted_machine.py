"""A fitted kernel machine."""

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import serial_blas
from covdesc._stage import stored
from covdesc._types import Arrays, Floats, Ints
from covdesc.encoding.descriptors import Descriptors
from covdesc.heads.base import Answers
from covdesc.heads.calibration import softmax
from covdesc.heads.kernels import Kernel, Linear
from covdesc.heads.products import dots
from covdesc.heads.scaling import Scaler
from covdesc.heads.scoring import Scorer
from covdesc.heads.spaces import SquaredDistances


class FittedMachine:
    """Built from arrays that it checks, since compiled code will trust their shapes.

    Its "points" are training items with "duals" and "owners", or else each class's weight vector.
    Its "biases" have one row for one against the rest, and a row a class for one against one.
    """

    def __init__(self, kernel: Kernel, gamma: float, arrays: Arrays, class_count: int) -> None:
        self._kernel, self._gamma = kernel, gamma
        self._parts = stored(arrays, "parts", np.int64, None).tolist()
        if min(self._parts, default=0) < 1:
            raise InputError("its array 'parts' is malformed")
        self._calibration = stored(arrays, "calibration", np.float64, 1 + class_count)
        pairwise = np.size(arrays.get("biases", 0)) > class_count
        self._biases = stored(
            arrays, "biases", np.float64, class_count if pairwise else 1, class_count
        )
        self._scaler = Scaler.from_stored(arrays, sum(self._parts))
        has_weights = isinstance(kernel, Linear) and not pairwise
        shape = class_count if has_weights else None, self._scaler.length or sum(self._parts)
        is_half = "points" in arrays and arrays["points"].dtype == np.float16
        points = stored(arrays, "points", np.float16 if is_half else kernel.dtype, *shape)
        self._points: Floats = points.astype(kernel.dtype, copy=False)
        self._space = kernel.space(self._points, self._parts)
        self._owners, self._scorer = np.arange(class_count), None
        if not has_weights:
            duals = stored(arrays, "duals", np.float32, len(self._points), class_count)
            self._owners = stored(arrays, "owners", np.int64, len(duals))
            if not len(duals) or not np.isin(self._owners, np.arange(class_count)).all():
                raise InputError("its array 'owners' is malformed")
            self._scorer = Scorer(self._owners, duals, self._biases)
        with serial_blas:
            self._lost_axes = self._scaler.lost_axes()
            if self._lost_axes is not None:
                self._lost = SquaredDistances(self._points @ self._lost_axes.T)
        self._novelty = kernel.novelty_measure(arrays, self._owners, class_count)

    def takes(self, descriptors: Descriptors) -> bool:
        return bool(list(descriptors.parts.values()) == self._parts)

    def points(self, descriptors: Descriptors) -> Floats:
        return self._scaled(descriptors, self._scaler.without_directions())

    def _scaled(self, descriptors: Descriptors, scaler: Scaler) -> Floats:
        if not self.takes(descriptors):
            raise InputError("the items have other channels or regions than those in training")
        return self._kernel.points(self._kernel.vectors(descriptors), scaler)

    def references(self) -> tuple[Floats, Ints] | None:
        return (self._scaler.unprojected(self._points), self._owners) if self._scorer else None

    def answers(self, descriptors: Descriptors, by_class: bool = True) -> Answers:
        compared = self._space.against(points := self._scaled(descriptors, self._scaler))
        values = self._kernel.values(compared, self._gamma)
        if self._scorer:
            scores = self._scorer(values, np.arange(len(values)))
        else:
            scores = values + self._biases
        probabilities = softmax(self._calibration[0] * scores + self._calibration[1:])
        if self._lost_axes is not None:
            # Novelty undoes the projection, which draws the training items nearer than new ones.
            compared = compared + self._lost.against(dots(points, self._lost_axes))
        novelty = self._novelty(compared, scores, by_class)
        return Answers.of(probabilities, novelty, descriptors.contrast)
