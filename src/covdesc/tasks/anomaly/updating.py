"""Teaching a trained model to pass more good pictures, without those of its training."""

from functools import partial

from msgspec import structs

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import log, track
from covdesc._words import some_of
from covdesc.data.items import Item
from covdesc.data.provenance import Provenance
from covdesc.tasks.anomaly.accepted import Marks
from covdesc.tasks.anomaly.hot_regions import hot_regions
from covdesc.tasks.anomaly.model import Model
from covdesc.tasks.anomaly.pictures import Pictures


def _marks(model: Model, item: Item) -> Marks | None:
    """What makes a picture fail, unless it is wrong as a whole."""
    view = model.view(item)
    found = model.inspect(view, item.name)
    if found.verdict.reason != "defect":
        return None
    return Marks.of(model.layers, view, hot_regions(found.nodes, found.rule))


def accept(model: Model, data: Pictures) -> Model:
    if data.defective.any():
        raise InputError("an update takes only good pictures; train anew to add defective ones")
    items = data.index.items
    with serial_blas:
        found = track(imap(partial(_marks, model), items), "Learning marks", len(items))
        marks = list(filter(None, [model.accepted, *found]))
    known = Provenance.from_arrays(model.arrays["data"]).extended(data.index)
    arrays = model.arrays | {
        "head": model.arrays["head"] | (Marks.joined(marks).as_arrays() if marks else {}),
        "data": model.arrays["data"] | known.as_arrays(),
    }
    summary = structs.replace(model.summary, accepted=model.summary.accepted + len(data))
    updated = Model(model.recipe, arrays, summary)
    if failing := [one.path for one in updated.predictions(items) if not one.passed]:
        log.warning(
            "These differ as a whole, and still fail; train anew with them: %s",
            some_of(failing, 10),
        )
    return updated
