"""Sets for segmentation. Each gives splits of training and test pairs of a picture and its mask."""

import json
from functools import partial

import numpy as np
from PIL import Image
from scipy import io, ndimage
from scipy.spatial import KDTree
from skimage import data, draw

_SIDE = 400


def _read(path, mode="L"):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode))


def uhcs(folder):
    """The six folds of DeCost et al., from their file uhcs-validation-sets.json in the folder."""

    def pair(name):
        name = f"uhcs{int(name.removeprefix('micrograph')):04}.tif"
        return _read(folder / "images" / name), _read(folder / "labels" / name) // 85

    names = json.loads((folder / "uhcs-validation-sets.json").read_text()).values()
    folds = [list(map(pair, fold)) for fold in names]
    return [([p for other in folds if other is not fold for p in other], fold) for fold in folds]


def micronet(folder, name):
    def pair(path):
        masks = path.parent.with_name(f"{path.parent.name}_annot")
        if name == "EBC2":
            return _read(path), np.uint8(_read(masks / path.name) == 1)
        painted = _read(masks / f"{path.stem}_mask.tif", "RGB")
        blue, red = ((painted == colour).all(axis=2) for colour in ((0, 0, 255), (255, 0, 0)))
        return _read(path), np.uint8(blue + 2 * red)

    parts = (sorted((folder / name / part).glob("*.tif")) for part in ("train", "test"))
    return [[list(map(pair, paths)) for paths in parts]]


def _numbered(pair, training, test):
    return [(list(map(pair, training)), list(map(pair, test)))]


def isbi(folder):
    def pair(k):
        return _read(folder / f"image/{k}.png"), _read(folder / f"label/{k}.png") // 255

    return _numbered(pair, range(5), range(27, 30))


def outex(folder):
    """Each of the first ten mosaics is painted on, and scored, by itself."""
    truth = _read(folder / "gt.png") // 63
    return [([(_read(path), truth)],) * 2 for path in sorted(folder.glob("[0-9]*.png"))[:10]]


def crack_forest(folder):
    def pair(k):
        truth = io.loadmat(folder / f"groundTruth/{k:03}.mat")["groundTruth"][0, 0][0]
        return _read(folder / f"image/{k:03}.jpg", "RGB"), np.uint8(truth == 2)

    return _numbered(pair, range(61, 110, 10), range(66, 115, 5))


def drive(folder):
    def pair(k):
        part = "training" if k > 20 else "test"
        mask = _read(folder / part / f"1st_manual/{k:02}_manual1.gif") // 255
        return _read(folder / part / f"images/{k:02}_{part}.tif", "RGB"), mask

    return _numbered(pair, range(36, 41), range(1, 6))


def _photographed(levels, rng, noise):
    blurred = ndimage.gaussian_filter(np.asarray(levels, float), 0.8)
    return (blurred + rng.normal(0, noise, blurred.shape)).clip(0, 255).astype(np.uint8)


def _phases(rng):
    one, other = (ndimage.gaussian_filter(rng.normal(size=(_SIDE, _SIDE)), 5) for _ in range(2))
    mask = np.where(one > 0.8 * one.std(), 1, 2 * (other > other.std()))
    return _photographed(np.array([120, 170, 70])[mask], rng, 12), mask


def _fibres(rng):
    mask = np.zeros((_SIDE, _SIDE), bool)
    for ends in rng.integers(_SIDE, size=(14, 4)):
        mask[draw.line(*ends)] = True
    mask = np.uint8(ndimage.binary_dilation(mask))
    return _photographed(100 + 50 * mask, rng, 15), mask


def _grain_boundaries(rng):
    pixels = np.moveaxis(np.indices((_SIDE, _SIDE)), 0, 2)
    distances, grains = KDTree(rng.uniform(0, _SIDE, (90, 2))).query(pixels, 2)
    mask = np.uint8(np.diff(distances)[..., 0] < 3.5)
    return _photographed(rng.uniform(110, 200, 90)[grains[..., 0]] - 50 * mask, rng, 10), mask


def made_up(scene):
    return _numbered(lambda seed: scene(np.random.default_rng(seed)), [100], [101])


def thresholded():
    """A mask that is nothing but a threshold on the blurred picture."""
    picture = data.grass()
    mask = np.uint8(ndimage.gaussian_filter(np.float64(picture), 1.5) > np.median(picture))
    return [([(picture[:256], mask[:256])], [(picture[256:], mask[256:])])]


PUBLIC = {
    "UHCS": ("uhcs", uhcs),
    **{
        name: ("micronet", partial(micronet, name=name))
        for name in ("Super1", "Super2", "Super3", "Super4", "EBC2")
    },
    "ISBI": ("isbi", isbi),
    "Outex": ("outex-mosaics", outex),
    "CrackForest": ("crack-forest", crack_forest),
    "DRIVE": ("drive", drive),
}
MADE_UP = {
    "Phases": partial(made_up, _phases),
    "Fibres": partial(made_up, _fibres),
    "Boundaries": partial(made_up, _grain_boundaries),
    "Threshold": thresholded,
}
