"""Write a small model of each recipe that has none yet: python -m tests.models.keep_models

A model that a release could have written must stay as it is.
"""

import json
from pathlib import Path

import covdesc
from covdesc.models.catalogue import PRESETS
from tests import samples

KEPT = Path(__file__).with_name("version-1")
_CODEBOOK = {"codewords": 2, "samples": 24, "sift_bins": "3", "across": 2}
_SMALL = dict.fromkeys(("evlad", "vlad-le", "rvlad", "rbow"), _CODEBOOK) | {
    "video": {"codewords": 2},
    "deep": {"channels": 4, "exact": True},
}


def items(recipe, start):
    return (
        samples.drifts(2, start)
        if recipe == "video"
        else samples.surfaces(2, start, ("fine", "streaked"))
    )


def portable(recipe):
    return {"backbone": str(KEPT / "backbone")} if recipe == "deep" else None


def main():
    from tests.models.test_deep import small_backbone

    record = KEPT / "predictions.json"
    predictions = json.loads(record.read_text()) if record.exists() else {}
    for recipe in (name for name in PRESETS if name not in predictions):
        settings = _SMALL.get(recipe, {})
        if recipe == "deep":
            settings |= {
                "backbone": small_backbone((KEPT / "backbone").relative_to(Path.cwd()), "ResNet")
            }
        model = covdesc.Classifier(recipe, settings=settings).fit(*items(recipe, 0))
        model.save(KEPT / f"{recipe}.covdesc")
        predictions[recipe] = model.predict_proba(items(recipe, 50)[0]).round(6).tolist()
    record.write_text(json.dumps(predictions) + "\n")


if __name__ == "__main__":
    main()
