"""The log-Euclidean metric: the Frobenius norm of log X - log Y."""

from covdesc._types import Floats, Ints
from covdesc.spd._euclid import Euclidean
from covdesc.spd._spectral import gram, half_exponentials, logarithms
from covdesc.spd._stack import Stack


class LogEuclidean(Euclidean):
    def prepare(self, stack: Stack) -> Stack:
        return logarithms(stack)

    def restore(self, x: Stack) -> Floats:
        return gram(half_exponentials(x.matrices()))

    def mean(self, x: Stack, rows: Ints, weights: Floats) -> Floats:
        return gram(half_exponentials(super().mean(x, rows, weights)))
