"""A fitted head."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from covdesc._errors import InputError
from covdesc._stage import stored
from covdesc._types import Arrays, Floats, Ints
from covdesc.encoding.descriptors import Descriptors
from covdesc.heads import novelty
from covdesc.heads.calibration import softmax
from covdesc.heads.scaling import Scaler
from covdesc.heads.scoring import Scorer
from covdesc.heads.svm import Svm


@dataclass(frozen=True)
class Answers:
    """A row for each item."""

    probabilities: Floats
    novelty: Floats
    contrast: Floats

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*map(astuple, several), strict=True)))

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.probabilities[rows], self.novelty[rows], self.contrast[rows])


class FittedSVM:
    """Built from arrays that it checks, since kernels will trust their shapes."""

    def __init__(self, head: Svm, arrays: Arrays, class_count: int) -> None:
        self._head, self._parts = head, stored(arrays, "parts", np.int64, None).tolist()
        if min(self._parts, default=0) < 1 or (head.needs_matrices and len(set(self._parts)) > 1):
            raise InputError("its array 'parts' is malformed")
        self._calibration = stored(arrays, "calibration", np.float64, 1 + class_count)
        self._biases = stored(
            arrays, "biases", np.float64, class_count if head.pairwise else 1, class_count
        )
        self._novelty = stored(
            arrays, "novelty", np.float64, class_count if head.by_distances else 1
        )
        self._scaler = Scaler.from_stored(arrays, sum(self._parts))
        shape = class_count if head.keeps_weights else None, self._scaler.length or sum(self._parts)
        points = stored(arrays, "points", np.float64 if head.is_curved else np.float32, *shape)
        self._points, self._space = points, head.space(points, len(self._parts))
        if not head.keeps_weights:
            duals = stored(arrays, "duals", np.float32, len(points), class_count)
            self._owners = stored(arrays, "owners", np.int64, len(points))
            if not len(points) or not np.isin(self._owners, np.arange(class_count)).all():
                raise InputError("its array 'owners' is malformed")
            self._scorer = Scorer(self._owners, duals, self._biases)

    def takes(self, descriptors: Descriptors) -> bool:
        return bool(list(descriptors.parts.values()) == self._parts)

    def points(self, descriptors: Descriptors) -> Floats:
        """Descriptors as the kernel sees them."""
        if not self.takes(descriptors):
            raise InputError("the items have other channels or regions than those in training")
        return self._head.points(self._head.vectors(descriptors), self._scaler)

    def references(self) -> tuple[Floats, Ints] | None:
        """The training items that it keeps, as points, and their classes."""
        return None if self._head.keeps_weights else (self._points, self._owners)

    def answers(self, descriptors: Descriptors, by_class: bool = True) -> Answers:
        """Each item's class probabilities, and its novelty `by_class` or by one measure for all."""
        compared = self._space.against(self.points(descriptors))
        values = self._head.kernel_values(compared, self._head.gamma or 1)
        if self._head.keeps_weights:
            scores = values + self._biases
        else:
            scores = self._scorer(values, np.arange(len(values)))
        if self._head.by_distances:
            radii = self._novelty if by_class else np.full_like(self._novelty, self._novelty.mean())
            novelties = novelty.by_distance(compared, self._owners, radii)
        else:
            novelties = novelty.by_score(scores, self._novelty)
        probabilities = softmax(self._calibration[0] * scores + self._calibration[1:])
        contrast = descriptors.contrast
        return Answers(
            probabilities, novelties, np.ones(len(scores)) if contrast is None else contrast
        )

    def probabilities(self, descriptors: Descriptors) -> Floats:
        return self.answers(descriptors).probabilities
