import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from skimage import data
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import covdesc
from tests import samples


def test_a_turned_or_mirrored_photograph_keeps_its_vector():
    tiles, _ = samples.photographs(4)
    extractor = covdesc.Extractor().fit(tiles)
    vectors = extractor.transform(tiles)
    nearest_other = np.sort(cdist(vectors, vectors))[:, 1]
    for move in np.rot90, np.fliplr:
        moved = extractor.transform([move(tile) for tile in tiles])
        assert (np.linalg.norm(moved - vectors, axis=1) < 0.1 * nearest_other).all()


def test_nearest_neighbours_recognise_surfaces_at_any_angle(real_data):
    public = covdesc.datasets.kth_tips(real_data / "kth-tips-grey", grey=True)
    training, testing = (public.data[rows[::2]] for rows in public.splits[0])
    angles = np.random.default_rng(0).uniform(0, 360, len(testing))
    upright = [samples.rotated(item.source, 0) for item in training.items]
    turned = [samples.rotated(i.source, a) for i, a in zip(testing.items, angles, strict=True)]
    pipeline = make_pipeline(covdesc.Extractor(), KNeighborsClassifier(1))
    assert pipeline.fit(upright, training.labels).score(turned, testing.labels) > 0.8


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("texture", {}),
        ("object", {"kernel": "stein"}),
        ("evlad", {"features": "basic", "codewords": 3, "samples": 200}),
    ],
)
def test_vectors_depend_on_neither_the_order_nor_the_call(recipe, settings):
    tiles, _ = samples.photographs(2)
    together = covdesc.Extractor(recipe, settings=settings).fit_transform(tiles)
    apart = pickle.loads(
        pickle.dumps(covdesc.Extractor(recipe, settings=settings).fit(tiles[::-1]))
    )
    assert_array_equal(apart.transform(tiles), together)
    assert apart.transform([]).shape == (0, together.shape[1])


def test_copies_of_one_picture_cannot_be_fitted():
    with pytest.raises(covdesc.InputError, match="two different items"):
        covdesc.Extractor().fit([data.brick()] * 3)


def test_a_pyramid_tells_a_picture_from_its_halves_swapped():
    brick, grass = data.brick()[:128], data.grass()[:128]
    pairs = [(brick[:, x : x + 64], grass[:, x : x + 64]) for x in range(0, 512, 64)]
    pictures = [np.hstack(pair[::order]) for order in (1, -1) for pair in pairs]
    pictures, labels = np.array(pictures), np.repeat([0, 1], 8)
    model = covdesc.Classifier(settings={"levels": 2}).fit(pictures[::2], labels[::2])
    assert model.score(pictures[1::2], labels[1::2]) == 1


def test_branches_are_described_side_by_side():
    tiles, labels = samples.photographs(2)

    def descriptors(features):
        model = covdesc.Classifier(settings={"features": features}).fit(tiles, labels)
        return model.transform(tiles)

    separately = np.hstack([descriptors("texture"), descriptors("appearance")])
    assert_allclose(descriptors("texture,appearance"), separately)
    with pytest.raises(covdesc.InputError, match="have the setting colour_gain"):
        descriptors("texture,sift")
