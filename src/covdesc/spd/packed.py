"""The interface of `spd` to the rest of the package: checked, packed matrices and their metrics.

It is not public. `_layout` describes the packed form.
"""

from covdesc.spd._geometry import METRICS, metric_named
from covdesc.spd._layout import (
    group_for,
    mirror_diagonal_tiles,
    pack,
    packed_length,
    pad_with_identity,
    panel,
    slot,
    slots,
    unpack,
    unvectorised,
    vec_order,
    vectorised,
)
from covdesc.spd._logarithm import overwrite_with_logarithms
from covdesc.spd._metric import Metric
from covdesc.spd._spectral import factors, log_quotients, logarithms
from covdesc.spd._stack import (
    Factors,
    Matrices,
    PackedRows,
    Stack,
    batches,
    checked_list,
    real_array,
)

__all__ = [
    "METRICS",
    "Factors",
    "Matrices",
    "Metric",
    "PackedRows",
    "Stack",
    "batches",
    "checked_list",
    "factors",
    "group_for",
    "log_quotients",
    "logarithms",
    "metric_named",
    "mirror_diagonal_tiles",
    "overwrite_with_logarithms",
    "pack",
    "packed_length",
    "pad_with_identity",
    "panel",
    "real_array",
    "slot",
    "slots",
    "unpack",
    "unvectorised",
    "vec_order",
    "vectorised",
]
