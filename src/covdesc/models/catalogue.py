"""Every kind of stage, and the recipes that combine them. Model files resolve names only here."""

from dataclasses import dataclass
from typing import Any

from covdesc._stage import Stage
from covdesc.encoding.bag_of_words import BagOfWords
from covdesc.encoding.intrinsic_vlad import IntrinsicVlad
from covdesc.encoding.matrices import Matrices
from covdesc.encoding.vlad import ExtrinsicVlad, LogEuclideanVlad
from covdesc.features.sift import Sift
from covdesc.heads.svm import Svm
from covdesc.media.pictures import Pictures
from covdesc.regions.blocks import Blocks

STAGES: dict[str, dict[str, type[Stage]]] = {
    "reader": {
        "pictures": Pictures,
    },
    "features": {
        "sift": Sift,
    },
    "regions": {
        "blocks": Blocks,
    },
    "encoder": {
        "evlad": ExtrinsicVlad,
        "vlad-le": LogEuclideanVlad,
        "rvlad": IntrinsicVlad,
        "rbow": BagOfWords,
        "matrices": Matrices,
    },
    "head": {
        "svm": Svm,
    },
}


@dataclass(frozen=True)
class Preset:
    summary: str
    settings: dict[str, Any]
    """A kind for each role, and whatever differs from the stages' own defaults."""


_FARAKI = {"reader": "pictures", "features": "sift", "regions": "blocks", "head": "svm"}

PRESETS = {
    "evlad": Preset("Faraki's E-VLAD on 135 channels", _FARAKI | {"encoder": "evlad"}),
    "vlad-le": Preset("Log-Euclidean VLAD on the same", _FARAKI | {"encoder": "vlad-le"}),
    "rvlad": Preset("Intrinsic VLAD on the same", _FARAKI | {"encoder": "rvlad"}),
    "rbow": Preset("Riemannian bag of words on the same", _FARAKI | {"encoder": "rbow"}),
}

DEFAULT_PRESETS = {"picture": "evlad", "clip": "video"}
