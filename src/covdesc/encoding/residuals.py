"""The encoder of anomaly detection, which keeps a vector for every node."""

from typing import ClassVar

from covdesc.encoding.encoder import Encoder


class Residuals(Encoder, frozen=True):
    """Each feature's departure from its mean at that position, in standard deviations."""

    dense: ClassVar[bool] = True
    one_class: ClassVar[bool] = True
    takes_mixed_sizes: ClassVar[bool] = True
