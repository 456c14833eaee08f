"""The connected regions of a map that cross the threshold, and their boxes."""

from dataclasses import dataclass, replace

import numpy as np

from covdesc._types import Floats, Ints
from covdesc.tasks.anomaly.references import Box
from covdesc.tasks.anomaly.threshold import Rule

MAX_REGIONS = 100
_CORE_NODES = 256
_ECHO_SHARE, _ECHO_REACH = 0.15, 18
"""A far weaker region within so many nodes of a defect is taken for the edge of its ridges."""


@dataclass(frozen=True)
class HotRegion:
    nodes: Ints
    """The rows and columns of its warm nodes."""
    peak: float
    area: int
    """Its nodes above the threshold."""
    strong: Ints
    """Those of its nodes that are not just the halo which coarse octaves spread around it."""

    @property
    def core(self) -> Ints:
        return self.strong[:, :: 1 + self.strong.shape[1] // _CORE_NODES]

    def distance_to(self, node: Ints) -> float:
        return float(np.hypot(*(self.core - node[:, None])).min())

    def box(self, stride: int, shape: tuple[int, int]) -> Box:
        top, left = (stride * self.strong.min(axis=1)).tolist()
        bottom, right = np.minimum(stride * (self.strong.max(axis=1) + 1), shape).tolist()
        return left, top, right - left, bottom - top


def hot_regions(nodes: Floats, rule: Rule) -> list[HotRegion]:
    """The worst first. A region reaches as far as the map is warm."""
    if not (hot := nodes > rule.threshold).any():
        return []
    from scipy import ndimage

    labels, found = ndimage.label(nodes > rule.warm, np.ones((3, 3)))[0], list[HotRegion]()
    numbers = labels[hot][np.argsort(-nodes[hot], kind="stable")]
    windows = ndimage.find_objects(labels)
    for number in numbers[np.sort(np.unique(numbers, return_index=True)[1])[:MAX_REGIONS]].tolist():
        window = windows[number - 1]
        own = np.add(np.nonzero(labels[window] == number), [[part.start] for part in window])
        values = nodes[tuple(own)]
        peak, area = float(values.max()), int((values > rule.threshold).sum())
        for k, stronger in enumerate(found):
            is_faint = peak - rule.threshold < _ECHO_SHARE * (stronger.peak - rule.threshold)
            if is_faint and stronger.distance_to(own[:, values.argmax()]) <= _ECHO_REACH:
                found[k] = replace(stronger, nodes=np.hstack([stronger.nodes, own]))
                break
        else:
            found.append(HotRegion(own, peak, area, own[:, values > (peak + rule.warm) / 2]))
    return found
