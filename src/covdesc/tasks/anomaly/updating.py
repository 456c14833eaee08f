"""Teaching a trained model to pass more good pictures, without those of its training."""

from dataclasses import replace
from functools import partial

from msgspec import structs

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import log, track
from covdesc._words import some_of
from covdesc.data.items import Item
from covdesc.data.provenance import Provenance
from covdesc.tasks.anomaly.accepted import MAX_MARKS, AcceptedMarks
from covdesc.tasks.anomaly.model import Model
from covdesc.tasks.anomaly.normality import LayerModel
from covdesc.tasks.anomaly.pictures import Pictures

_MARKS_PER_PICTURE = 1024


def _marks(model: Model, item: Item) -> list[AcceptedMarks]:
    """For each layer, the nodes that stand out in a picture. One that passes needs none."""
    view = model.view(item)
    if model.inspect(view, item.name).verdict.passed:
        return []

    def of_layer(own: LayerModel) -> AcceptedMarks:
        tiles = imap(partial(own.tile, view), view.tiles(own.layer))
        first, *rest = (
            AcceptedMarks.of(t.rows, t.maps - model.map_limit, _MARKS_PER_PICTURE) for t in tiles
        )
        found = sum(rest, first)
        return AcceptedMarks.of(found.rows, found.excess, _MARKS_PER_PICTURE)

    return list(map(of_layer, model.layers))


def accept(model: Model, data: Pictures) -> Model:
    if data.defective.any():
        raise InputError("an update takes only good pictures; train anew to add defective ones")
    items, layers = data.index.items, model.layers
    with serial_blas:
        for marks in filter(
            None, track(imap(partial(_marks, model), items), "Learning marks", len(items))
        ):
            layers = [
                replace(own, accepted=own.accepted + new)
                for own, new in zip(layers, marks, strict=True)
            ]
            if max(len(own.accepted.rows) for own in layers) > MAX_MARKS:
                raise InputError(
                    "so many new marks call for training anew, on all the good pictures"
                )
    known = Provenance.from_arrays(model.arrays["data"])
    arrays = model.arrays | {
        "head": model.arrays["head"]
        | {name: a for own in layers for name, a in own.as_arrays().items()},
        "data": model.arrays["data"] | known.extended(data.index).as_arrays(),
    }
    updated = Model(
        model.recipe,
        arrays,
        structs.replace(model.summary, accepted=model.summary.accepted + len(data)),
    )
    if failing := [found.path for found in updated.predictions(items) if not found.passed]:
        log.warning(
            "These still fail, so train anew with them among the good pictures: %s",
            some_of(failing, 10),
        )
    return updated
