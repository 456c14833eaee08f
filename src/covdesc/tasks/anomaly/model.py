"""A trained anomaly detector."""

import math
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
from msgspec import Struct

from covdesc._errors import InputError, MediaError
from covdesc._runtime.cluster import spread
from covdesc._runtime.pool import serial_blas
from covdesc._types import Arrays
from covdesc.data.items import Item
from covdesc.extraction.recipe import Recipe
from covdesc.tasks.anomaly.accepted import Marks
from covdesc.tasks.anomaly.guards import Guards, signature
from covdesc.tasks.anomaly.heat_map import HeatMap, Reason, Verdict
from covdesc.tasks.anomaly.hot_regions import hot_regions
from covdesc.tasks.anomaly.normality import LayerModel, scan
from covdesc.tasks.anomaly.references import References
from covdesc.tasks.anomaly.supervision import DefectNetwork, joined
from covdesc.tasks.anomaly.threshold import Rule
from covdesc.tasks.anomaly.views import View, Viewer
from covdesc.tasks.base import TaskModel


class Summary(Struct, frozen=True):
    """What a model was trained on."""

    rule: Rule
    good: int
    defective: int
    suspects: list[str]
    """The file names of supposedly good pictures that were left out, since they look defective."""
    position_share: float
    """How much of the good pictures' variance their position explains."""
    seed: int
    accepted: int = 0
    """Good pictures that were added later."""


class Model(TaskModel[Summary]):
    task = "anomaly"

    def __init__(self, recipe: Recipe, arrays: dict[str, Arrays], summary: Summary) -> None:
        super().__init__(recipe, arrays, summary)
        self.viewer = Viewer.from_arrays(recipe, arrays["encoder"])
        self.layers = [LayerModel.from_arrays(arrays["head"], one) for one in self.viewer.layers]
        self.network = DefectNetwork.from_arrays(arrays["head"], self.layers)
        self.accepted = Marks.from_arrays(arrays["head"], self.layers, self.viewer.channels)
        self.guards = Guards.from_arrays(arrays["head"])
        self.references = References.from_arrays(arrays["data"])

    def view(self, item: Item) -> View:
        with item.named_in_errors():
            return self.viewer.view(self.recipe.reader.read(item.source))

    def heat_map(self, item: Item) -> HeatMap:
        with serial_blas:
            return self.inspect(self.view(item), item.name)

    def inspect(self, view: View, name: str) -> HeatMap:
        found = scan(self.layers, view, self.network)
        raster, rule = view.pyramid.raster, self.summary.rule
        nodes = joined(found) - np.float32(rule.size_allowance(math.prod(raster.shape)))
        if self.accepted and (regions := hot_regions(nodes, rule)):
            for region in compress(
                regions, self.accepted.excuse(Marks.of(self.layers, view, regions))
            ):
                nodes[tuple(region.nodes)] = rule.warm
        regions = hot_regions(nodes, rule)
        score = float(nodes.max())
        whole = signature(found.responses)
        reason: Reason | None = None if score <= rule.threshold else "defect"
        if (novelty := self.guards.novelty(whole)) > 1:
            score, reason = max(score, rule.threshold + novelty), self.guards.reason(whole)
        boxes = [region.box(view.stride, raster.shape) for region in regions]
        verdict = Verdict(name, score, not reason, reason, boxes, [one.peak for one in regions])
        return HeatMap(verdict, nodes, view.stride, raster, rule, self.references)

    def verdict(self, item: Item) -> Verdict:
        try:
            return self.heat_map(item).verdict
        except MediaError as fault:
            return Verdict.of_fault(item.name, fault)

    def predictions(self, items: Iterable[Item], every: float | None = None) -> Iterator[Verdict]:
        if every is not None:
            raise InputError("only a model of clips can answer every so many seconds")
        self.recipe.check_weights()  # A wrong backbone should be one error, not one for each item.
        yield from spread(self.verdict, items)
