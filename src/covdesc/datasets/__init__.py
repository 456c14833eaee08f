"""The papers' public data sets, each with its protocol.

A loader takes the folder that holds a set, at any depth. With `download=True` it fetches the
official archive into that folder first, if the set is not there, and checks its checksum.
"""

from covdesc.datasets._clips import dyntex_plus_plus, ucsd_traffic
from covdesc.datasets._materials import fmd, kth_tips, kth_tips2a, uiuc
from covdesc.datasets._objects import coil100, eth80
from covdesc.datasets._public import PublicSet

__all__ = [
    "PublicSet",
    "coil100",
    "dyntex_plus_plus",
    "eth80",
    "fmd",
    "kth_tips",
    "kth_tips2a",
    "ucsd_traffic",
    "uiuc",
]
