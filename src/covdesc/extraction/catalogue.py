"""Every kind of stage, and the recipes that combine them. Model files resolve names only here."""

from dataclasses import dataclass
from typing import Any, get_args

from covdesc._stage import Stage
from covdesc.encoding.bag_of_words import BagOfWords
from covdesc.encoding.intrinsic_vlad import IntrinsicVlad
from covdesc.encoding.logarithms import Logarithms
from covdesc.encoding.matrices import Matrices
from covdesc.encoding.residuals import Residuals
from covdesc.encoding.tangents import Tangents
from covdesc.encoding.vlad import ExtrinsicVlad, LogEuclideanVlad
from covdesc.features.appearance import Appearance
from covdesc.features.augmentation import Change
from covdesc.features.basic import Basic
from covdesc.features.gabor import Gabor
from covdesc.features.given import Given
from covdesc.features.jets import Jets
from covdesc.features.matching import Robust, Tuzel
from covdesc.features.octaves import Octaves
from covdesc.features.patches import Patches
from covdesc.features.pretrained import Pretrained
from covdesc.features.sift import Sift
from covdesc.features.texture import Texture
from covdesc.features.tokens import Tokens
from covdesc.heads.experts import Experts
from covdesc.heads.kernel_ridge import KernelRidge
from covdesc.heads.mixture import Gaussians
from covdesc.heads.svm import Svm
from covdesc.io.clips import Clips
from covdesc.io.cubes import Cubes
from covdesc.io.pictures import Pictures
from covdesc.io.rasters import Rasters
from covdesc.regions.blocks import Blocks
from covdesc.regions.lattice import Lattice
from covdesc.regions.positions import Positions
from covdesc.regions.pyramid import Pyramid

STAGES: dict[str, dict[str, type[Stage]]] = {
    "reader": {
        "pictures": Pictures,
        "clips": Clips,
        "cubes": Cubes,
        "rasters": Rasters,
    },
    "features": {
        "sift": Sift,
        "basic": Basic,
        "given": Given,
        "pretrained": Pretrained,
        "texture": Texture,
        "gabor": Gabor,
        "appearance": Appearance,
        "robust": Robust,
        "tuzel": Tuzel,
        "jets": Jets,
        "patches": Patches,
        "octaves": Octaves,
        "tokens": Tokens,
    },
    "regions": {
        "blocks": Blocks,
        "pyramid": Pyramid,
        "lattice": Lattice,
        "positions": Positions,
    },
    "encoder": {
        "evlad": ExtrinsicVlad,
        "vlad-le": LogEuclideanVlad,
        "rvlad": IntrinsicVlad,
        "rbow": BagOfWords,
        "matrices": Matrices,
        "logarithms": Logarithms,
        "tangents": Tangents,
        "residuals": Residuals,
    },
    "head": {
        "svm": Svm,
        "kernel-ridge": KernelRidge,
        "experts": Experts,
        "gaussians": Gaussians,
    },
}


@dataclass(frozen=True)
class Preset:
    summary: str
    settings: dict[str, Any]
    """A kind for each role, and whatever differs from the stages' own defaults."""


_FARAKI = {
    "reader": "pictures",
    "features": "sift",
    "regions": "blocks",
    "head": "svm",
    "ridge": 0.003,
}
_WHOLE = {
    "reader": "pictures",
    "regions": "pyramid",
    "encoder": "matrices",
    "head": "svm",
    "pairwise": True,
}
_OBJECT = _WHOLE | {
    "max_side": 128,
    "features": "appearance",
    "mean_weight": 1,
    "floor": 1e-5,
    "kernel": "logeuclid",
    "scaling": "standard",
}
_TSAI = _WHOLE | {"features": "basic", "kernel": "rbf", "scaling": "minmax"}
_VIDEO = {
    "reader": "clips",
    "features": "gabor",
    "regions": "blocks",
    "encoder": "evlad",
    "head": "svm",
    "count_weight": 0.5,
    "block": 10,
    "overlap": 0.3,
    "across": 5,
    "ridge": 1e-5,
    "floor": 1e-10,
}
_LOGS = {
    "regions": "pyramid",
    "encoder": "logarithms",
    "head": "svm",
    "kernel": "rbf",
    "scaling": "soft",
}
_TEXTURE = _LOGS | {
    "reader": "pictures",
    "max_side": None,
    "scale": None,
    "features": "texture",
    "mean_weight": 0.3,
    "floor": 1e-5,
    "ignore": get_args(Change),
}
_DEEP = _TEXTURE | {"features": "pretrained,texture"}
_CHANNELS = _LOGS | {"reader": "cubes", "features": "given", "mean_weight": 1, "floor": 1e-6}

PRESETS = {
    "texture": Preset("Materials, surfaces and defects", _TEXTURE),
    "deep": Preset("The same, joined with a pretrained network (extra 'deep')", _DEEP),
    "channels": Preset("Your own channels, such as spectra or depth", _CHANNELS),
    "video": Preset("Moving textures, by E-VLAD on Cov3D", _VIDEO),
    "object": Preset("Whole objects on plain backgrounds", _OBJECT),
    "tsai": Preset("The object recipe as Tsai and Chung have it", _TSAI),
    "evlad": Preset("Faraki's E-VLAD on 135 channels", _FARAKI | {"encoder": "evlad"}),
    "vlad-le": Preset("Log-Euclidean VLAD on the same", _FARAKI | {"encoder": "vlad-le"}),
    "rvlad": Preset("Intrinsic VLAD on the same", _FARAKI | {"encoder": "rvlad"}),
    "rbow": Preset("Riemannian bag of words on the same", _FARAKI | {"encoder": "rbow"}),
}

_PIXELS = {
    "reader": "rasters",
    "features": "jets",
    "regions": "lattice",
    "encoder": "tangents",
    "head": "experts",
    "ridge": 0.003,
    "floor": 1e-5,
}
DENSE_PRESETS = {
    "pixels": Preset("A class for each pixel, from strokes, masks or boxes", _PIXELS),
    "pixels-deep": Preset(
        "The same, joined with a pretrained network (extra 'deep')",
        _PIXELS | {"features": "jets,patches"},
    ),
}

_ANOMALY = {
    "reader": "rasters",
    "features": "octaves",
    "regions": "positions",
    "encoder": "residuals",
    "head": "gaussians",
}
ANOMALY_PRESETS = {
    "anomaly": Preset("Defects and where they are, from good pictures alone", _ANOMALY),
    "anomaly-deep": Preset(
        "The same, joined with a pretrained network (extra 'deep')",
        _ANOMALY | {"features": "octaves,tokens", "backbone": "facebook/dinov2-small"},
    ),
}

DEFAULT_PRESETS = {"picture": "texture", "clip": "video"}
